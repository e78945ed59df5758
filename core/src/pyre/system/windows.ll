; What generated code needs of Windows. posix.ll and linux.ll say what each function does.

declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeAllConditionVariable(ptr)
declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @WaitForSingleObject(i64, i32)
declare i32 @CloseHandle(i64)
declare i32 @SwitchToThread()
declare i32 @GetCurrentThreadId()
declare i64 @GetTickCount64()
declare ptr @VirtualAlloc(ptr, i64, i32, i32)
declare i32 @VirtualFree(ptr, i64, i32)
declare i32 @IsProcessorFeaturePresent(i32)
declare i32 @_control87(i32, i32)

define internal void @os.open(ptr %monitor) #0 {
  ret void
}

define internal void @os.lock(ptr %monitor) #0 {
  call void @AcquireSRWLockExclusive(ptr %monitor)
  ret void
}

define internal void @os.unlock(ptr %monitor) #0 {
  call void @ReleaseSRWLockExclusive(ptr %monitor)
  ret void
}

define internal void @os.sleep(ptr %monitor) #0 {
  %condition = getelementptr i8, ptr %monitor, i64 128
  call i32 @SleepConditionVariableSRW(ptr %condition, ptr %monitor, i32 -1, i32 0)
  ret void
}

define internal void @os.wake(ptr %monitor) #0 {
  %condition = getelementptr i8, ptr %monitor, i64 128
  call void @WakeAllConditionVariable(ptr %condition)
  ret void
}

define internal void @os.yield() #0 {
  call i32 @SwitchToThread()
  ret void
}

define internal i64 @os.start(ptr %function, ptr %argument) #0 {
  %handle = call ptr @CreateThread(ptr null, i64 0, ptr %function, ptr %argument, i32 0, ptr null)
  %thread = ptrtoint ptr %handle to i64
  ret i64 %thread
}

define internal void @os.join(i64 %thread) #0 {
  call i32 @WaitForSingleObject(i64 %thread, i32 -1)
  call i32 @CloseHandle(i64 %thread)
  ret void
}

define internal i64 @os.thread() #0 {
  %this = call i32 @GetCurrentThreadId()
  %wide = zext i32 %this to i64
  ret i64 %wide
}

define internal i64 @os.tick() #0 {
  %milliseconds = call i64 @GetTickCount64()
  %tick = lshr i64 %milliseconds, 6
  ret i64 %tick
}

define internal ptr @os.map(i64 %size, i1 %huge) #0 {
  %pages = call ptr @VirtualAlloc(ptr null, i64 %size, i32 u0x3000, i32 4)  ; commit and reserve; read and write
  ret ptr %pages
}

define internal void @os.unmap(ptr %pages, i64 %size) #0 {
  call i32 @VirtualFree(ptr %pages, i64 0, i32 u0x8000)  ; release
  ret void
}

; windows.py explains the numbers.
define internal void @os.enter(ptr %saved) #0 {
  %mode = call i32 @_control87(i32 0, i32 0)
  store i32 %mode, ptr %saved
  call i32 @_control87(i32 u0x0008001F, i32 u0x0308031F)
  ret void
}

define internal void @os.leave(ptr %saved) #0 {
  %mode = load i32, ptr %saved
  call i32 @_control87(i32 %mode, i32 u0x0308031F)
  ret void
}

define internal i1 @os.has(i64 %linux, ptr %macos, i32 %windows) #1 {
  %answer = call i32 @IsProcessorFeaturePresent(i32 %windows)
  %has = icmp ne i32 %answer, 0
  ret i1 %has
}
