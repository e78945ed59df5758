; What Linux adds to posix.ll.

declare i64 @getauxval(i64)

; Whether the CPU has a `Feature`. With the attributes #1, it runs on any CPU.
define internal i1 @os.has(i64 %linux, ptr %macos, i32 %windows) #1 {
  %first = icmp ult i64 %linux, 64
  %key = select i1 %first, i64 16, i64 26
  %word = call i64 @getauxval(i64 %key)
  %bit = and i64 %linux, 63
  %shifted = lshr i64 %word, %bit
  %has = trunc i64 %shifted to i1
  ret i1 %has
}
