"""The names that a header for C and C++ cannot declare as functions of its own."""

from __future__ import annotations

import re

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue contract_assert
decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
int long main mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast std struct switch
template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void
volatile wchar_t while xor xor_eq"""
# What compilers define, and the two headers that an object's includes.
_DEFINED = re.compile(
    r"linux|unix|i386|WIN32|WIN64|WINNT|NULL|offsetof|unreachable|(size|ptrdiff|max_align|nullptr)_t"
    r"|u?int(\d+|_least\d+|_fast\d+|ptr|max)_t"
    r"|(U?INT(\d+|_LEAST\d+|_FAST\d+|PTR|MAX)|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT)_(MIN|MAX|WIDTH|C)"
)
# A linker would take the C library's function where the user forgets to define one, and other callers the user's.
_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fabs fdim
floor fma fmax fmin fmod frexp gamma hypot ilogb j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint
lround modf nan nearbyint nextafter nexttoward pow remainder remquo rint round roundeven scalbln scalbn sin sincos sinh
sqrt tan tanh tgamma trunc y0 y1 yn cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp cimag clog conj
cpow cproj creal csin csinh csqrt ctan ctanh"""
_OTHERS = """abort abs aligned_alloc alloca asctime assert at_quick_exit atexit atof atoi atol atoll bcmp bcopy bsearch
bzero calloc clearerr clock close ctime difftime div errno exit fclose feof ferror fflush ffs fgetc fgetpos fgets fopen
fork fprintf fputc fputs fread free freopen fscanf fseek fsetpos ftell fwrite getc getchar getenv gets gmtime imaxabs
index isalnum isalpha isblank iscntrl isdigit isfinite isgraph isinf islower isnan isprint ispunct isspace isupper
isxdigit labs ldiv llabs lldiv localtime longjmp malloc memccpy memchr memcmp memcpy memmove mempcpy memset mktime mmap
munmap open perror printf putc putchar puts qsort quick_exit raise rand random read realloc remove rename rewind rindex
scanf select setbuf setjmp setlocale setvbuf signal signbit snprintf sprintf srand sscanf stderr stdin stdout stpcpy
strcat strchr strcmp strcoll strcpy strcspn strdup strerror strftime strlen strncat strncmp strncpy strndup strnlen
strpbrk strrchr strspn strstr strtod strtof strtok strtol strtold strtoll strtoul strtoull strxfrm system time tmpfile
tmpnam tolower toupper ungetc vfprintf vfscanf vprintf vscanf vsnprintf vsprintf vsscanf write"""
_LIBRARY = {*_OTHERS.split(), *(name + suffix for name in _MATH.split() for suffix in ("", "f", "l"))}


def meaning_in_c(name: str) -> str:
    """What it stands for already, or nothing if it is free."""
    if name in _KEYWORDS.split() or _DEFINED.fullmatch(name):
        return "a word of C or C++"
    return "a part of the C library" if name in _LIBRARY else ""
