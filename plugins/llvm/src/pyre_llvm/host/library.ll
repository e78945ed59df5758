; The threads of an object for a C program, which has one pool of runtime.ll.

@.pool = internal global [$pool x i8] zeroinitializer, align 128
@.helpers = internal global [$most x i64] zeroinitializer  ; by their numbers; 0 for one that is not running
@.stage = internal global i64 0                            ; 0 unused, 1 being opened, 2 open

define internal i1 @poll(ptr %call) #0 {
  ret i1 false
}

; Open the pool with so many threads, unless it is open. Of several first callers one does, and the others wait.
define internal void @.open_once(i64 %threads) #0 {
entry:
  br label %check
check:
  %stage = load atomic i64, ptr @.stage acquire, align 8
  switch i64 %stage, label %done [i64 0, label %claim  i64 1, label %wait]
wait:
  call void @os.yield()
  br label %check
claim:
  %attempt = cmpxchg ptr @.stage, i64 0, i64 1 monotonic monotonic
  %won = extractvalue { i64, i1 } %attempt, 1
  br i1 %won, label %open, label %check
open:
  call void @open(ptr @.pool, i64 1)
  call void @.resize(i64 %threads)
  store atomic i64 2, ptr @.stage release, align 8
  br label %done
done:
  ret void
}

; End all helpers, and start new ones. If the system refuses one, the others take its tasks.
define internal void @.resize(i64 %threads) #0 {
entry:
  %ending.at = getelementptr %pool, ptr @.pool, i32 0, i32 11, i32 4
  store atomic i64 1, ptr %ending.at seq_cst, align 8
  call void @wake(ptr @.pool)
  br label %each
each:
  %old = phi i64 [0, %entry], [%following, %ended]
  %old.at = getelementptr i64, ptr @.helpers, i64 %old
  %thread = load i64, ptr %old.at
  %absent = icmp eq i64 %thread, 0
  br i1 %absent, label %ended, label %join
join:
  call void @os.join(i64 %thread)
  store i64 0, ptr %old.at
  br label %ended
ended:
  %following = add i64 %old, 1
  %all = icmp eq i64 %following, $most
  br i1 %all, label %renew, label %each
renew:  ; the last job loses its pieces, since other ranges would find some that look unclaimed
  %job.at = getelementptr %pool, ptr @.pool, i32 0, i32 4
  atomicrmw and ptr %job.at, i64 -65536 monotonic
  store atomic i64 0, ptr %ending.at monotonic, align 8
  store i64 %threads, ptr @.pool
  br label %check
check:
  %new = phi i64 [1, %renew], [%next, %start]
  %more = icmp ult i64 %new, %threads
  br i1 %more, label %start, label %done
start:
  %new.at = getelementptr i64, ptr @.helpers, i64 %new
  %number = inttoptr i64 %new to ptr
  %started = call i64 @os.start(ptr @.helper, ptr %number)
  store i64 %started, ptr %new.at
  %next = add i64 %new, 1
  br label %check
done:
  ret void
}

define internal ptr @.helper(ptr %number) #0 {
  %self = ptrtoint ptr %number to i64
  $default_float_mode
  call void @help(ptr @.pool, i64 %self)
  ret ptr null
}

define internal void @.with_threads(ptr %entry, ptr %memories, ptr %weights, ptr %arena) noinline #0 {
  %call = alloca %call
  %poll.at = getelementptr %call, ptr %call, i32 0, i32 1
  %pool.at = getelementptr %call, ptr %call, i32 0, i32 2
  store ptr @run, ptr %call
  store ptr @poll, ptr %poll.at
  store ptr @.pool, ptr %pool.at
  call void @.open_once(i64 $most)
  call void %entry(ptr %memories, ptr %weights, ptr %arena, ptr %call)
  ret void
}

define internal i32 @.set_threads(i32 %wanted) #0 {
  %some = call i32 @llvm.smax(i32 %wanted, i32 1)
  %count = call i32 @llvm.smin(i32 %some, i32 $most)
  %threads = zext i32 %count to i64
  call void @.open_once(i64 1)
  call void @.resize(i64 %threads)
  ret i32 %count
}
