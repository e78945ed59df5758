; What macOS adds to posix.ll. linux.ll says what it does.

declare i32 @sysctlbyname(ptr, ptr, ptr, ptr, i64)

define internal i1 @os.has(i64 %linux, ptr %macos, i32 %windows) #1 {
  %value.at = alloca i64
  %size.at = alloca i64
  store i64 0, ptr %value.at
  store i64 8, ptr %size.at
  call i32 @sysctlbyname(ptr %macos, ptr %value.at, ptr %size.at, ptr null, i64 0)
  %value = load i64, ptr %value.at
  %has = icmp ne i64 %value, 0
  ret i1 %has
}
