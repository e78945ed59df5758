from pyre.ir.spelling.scanner import token as token
