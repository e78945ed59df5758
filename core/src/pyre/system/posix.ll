; What generated code needs of Linux and macOS. windows.ll has the same functions.

declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i64 @pthread_self()
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @munmap(ptr, i64)
declare i32 @madvise(ptr, i64, i32)
declare i32 @fegetmode(ptr)
declare i32 @fesetmode(ptr)
@FE_DFL_MODE.address = hidden global ptr null

; A monitor is 256 bytes that start as zeros: a lock, and a condition to sleep on.
define internal void @os.open(ptr %monitor) #0 {
  %condition = getelementptr i8, ptr %monitor, i64 128
  call i32 @pthread_mutex_init(ptr %monitor, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}

define internal void @os.lock(ptr %monitor) #0 {
  call i32 @pthread_mutex_lock(ptr %monitor)
  ret void
}

define internal void @os.unlock(ptr %monitor) #0 {
  call i32 @pthread_mutex_unlock(ptr %monitor)
  ret void
}

; Give up the lock until `@os.wake`, or for no reason, and then take it again.
define internal void @os.sleep(ptr %monitor) #0 {
  %condition = getelementptr i8, ptr %monitor, i64 128
  call i32 @pthread_cond_wait(ptr %condition, ptr %monitor)
  ret void
}

define internal void @os.wake(ptr %monitor) #0 {
  %condition = getelementptr i8, ptr %monitor, i64 128
  call i32 @pthread_cond_broadcast(ptr %condition)
  ret void
}

define internal void @os.yield() #0 {
  call i32 @sched_yield()
  ret void
}

; A new thread that calls a function, or 0.
define internal i64 @os.start(ptr %function, ptr %argument) #0 {
  %thread.at = alloca i64
  %error = call i32 @pthread_create(ptr %thread.at, ptr null, ptr %function, ptr %argument)
  %started = icmp eq i32 %error, 0
  %thread = load i64, ptr %thread.at
  %result = select i1 %started, i64 %thread, i64 0
  ret i64 %result
}

define internal void @os.join(i64 %thread) #0 {
  call i32 @pthread_join(i64 %thread, ptr null)
  ret void
}

define internal i64 @os.thread() #0 {
  %this = call i64 @pthread_self()
  ret i64 %this
}

; A number that changes about every 65 milliseconds.
define internal i64 @os.tick() #0 {
  %time = alloca { i64, i64 }
  %nanoseconds.at = getelementptr { i64, i64 }, ptr %time, i32 0, i32 1
  call i32 @clock_gettime(i32 $CLOCK_MONOTONIC, ptr %time)
  %nanoseconds = load i64, ptr %nanoseconds.at
  %tick = lshr i64 %nanoseconds, 26
  ret i64 %tick
}

; New pages, or null.
define internal ptr @os.map(i64 %size, i1 %huge) #0 {
entry:
  %flags = or i32 2, $MAP_ANONYMOUS  ; private
  %pages = call ptr @mmap(ptr null, i64 %size, i32 3, i32 %flags, i32 -1, i64 0)
  %refused = icmp eq ptr %pages, inttoptr (i64 -1 to ptr)
  br i1 %refused, label %fail, label %granted
granted:
  br i1 %huge, label %hint, label %done
hint:
  call i32 @madvise(ptr %pages, i64 %size, i32 $MADV_HUGEPAGE)
  br label %done
done:
  ret ptr %pages
fail:
  ret ptr null
}

define internal void @os.unmap(ptr %pages, i64 %size) #0 {
  call i32 @munmap(ptr %pages, i64 %size)
  ret void
}

; Put the thread's floating-point mode aside, in at most 64 bytes, and take the default one.
define internal void @os.enter(ptr %saved) #0 {
  %default = load ptr, ptr @FE_DFL_MODE.address
  call i32 @fegetmode(ptr %saved)
  call i32 @fesetmode(ptr %default)
  ret void
}

define internal void @os.leave(ptr %saved) #0 {
  call i32 @fesetmode(ptr %saved)
  ret void
}
