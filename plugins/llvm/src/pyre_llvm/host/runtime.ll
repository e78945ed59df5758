; The native runtime of host targets: the thread pool, the call from Python, and the growth of cells.
; runtime.py and cells.py have its other side.

; `state` has the number of the current job in its high half. In its low half are a bit that closes the job to
; latecomers, and the number of helpers that are in it.
%pool = type {
  i64, i64, i64,                       ; 0 Python's main thread, 1 when it last looked for signals, 2 threads
  ptr, ptr, ptr, ptr, ptr,             ; from libc: 3 lock, 4 unlock, 5 wait, 6 wake, 7 yield
  ptr, ptr,                            ; 8 this thread, 9 the time
  ptr, ptr, ptr, ptr, ptr, ptr,        ; from Python: 10 save, 11 restore, 12 ensure, 13 release, 14 signals, 15 hold
  i64, ptr, ptr, ptr, i64,             ; 16 state, 17 kernel, 18 arguments, 19 call, 20 grain
  i64, i64, %team,                     ; 21 sleepers, 22 busy, 23 the helpers, if they are borrowed
  [128 x i8], [128 x i8],              ; 24 mutex, 25 condition
  [0 x %range]                         ; 26 a range of tasks for each thread
}
%team = type {
  ptr, ptr,                            ; from OpenMP: 0 start and 1 end a parallel region
  ptr, i64, i64, [4 x i64]             ; 2 the call that has started one, 3 its members so far, 4 whether it is ending
}
%range = type { i64, i64, [14 x i64] }     ; 0 next, 1 stop
%call = type {
  ptr, ptr,                            ; 0 run and 1 poll, which compiled programs rely on
  ptr, i64,                            ; 2 pool, 3 whether it is interrupted
  ptr, i64, ptr, ptr,                  ; 4 entry, 5 number of arrays, 6 weights, 7 arena
  ptr, ptr, ptr                        ; from libc: 8 get and 9 set the floating-point mode; 10 the default one
}                                      ; room for the caller's mode follows
%cells = type {
  ptr, i64,                            ; 0 grow and 1 threads, which compiled programs rely on
  i64, i64,                            ; 2 the bytes that they may still take, 3 those that one could not get
  ptr, ptr, ptr                        ; from libc: 4 map, 5 unmap, 6 advise
}
%cell = type { ptr, i64 }              ; 0 address, 1 bytes

; Put the caller's floating-point mode aside, and take the default one.
define internal void @enter(ptr %call) #0 {
  %get.at = getelementptr %call, ptr %call, i32 0, i32 8
  %set.at = getelementptr %call, ptr %call, i32 0, i32 9
  %default.at = getelementptr %call, ptr %call, i32 0, i32 10
  %callers = getelementptr %call, ptr %call, i32 1
  %get = load ptr, ptr %get.at
  %set = load ptr, ptr %set.at
  %default = load ptr, ptr %default.at
  call i32 %get(ptr %callers)
  call i32 %set(ptr %default)
  ret void
}

define internal void @leave(ptr %call) #0 {
  %set.at = getelementptr %call, ptr %call, i32 0, i32 9
  %callers = getelementptr %call, ptr %call, i32 1
  %set = load ptr, ptr %set.at
  call i32 %set(ptr %callers)
  ret void
}

; Do the tasks of one's own range, and then what is left of the others'.
define internal void @drain(ptr %pool, i64 %self) #0 {
entry:
  %threads.at = getelementptr %pool, ptr %pool, i32 0, i32 2
  %kernel.at = getelementptr %pool, ptr %pool, i32 0, i32 17
  %arguments.at = getelementptr %pool, ptr %pool, i32 0, i32 18
  %call.at = getelementptr %pool, ptr %pool, i32 0, i32 19
  %grain.at = getelementptr %pool, ptr %pool, i32 0, i32 20
  %threads = load i64, ptr %threads.at
  %kernel = load ptr, ptr %kernel.at
  %arguments = load ptr, ptr %arguments.at
  %call = load ptr, ptr %call.at
  %grain = load i64, ptr %grain.at
  br label %range
range:
  %owner = phi i64 [%self, %entry], [%following, %exhausted]
  %next.at = getelementptr %pool, ptr %pool, i32 0, i32 26, i64 %owner, i32 0
  %stop.at = getelementptr %pool, ptr %pool, i32 0, i32 26, i64 %owner, i32 1
  %stop = load i64, ptr %stop.at
  br label %claim
claim:
  %first = atomicrmw add ptr %next.at, i64 %grain monotonic
  %some = icmp ult i64 %first, %stop
  br i1 %some, label %work, label %exhausted
work:
  %wanted = add i64 %first, %grain
  %last = call i64 @llvm.umin(i64 %wanted, i64 %stop)
  call void %kernel(ptr %arguments, i64 %first, i64 %last, ptr %call, i64 %self)
  br label %claim
exhausted:
  %after = add i64 %owner, 1
  %wraps = icmp eq i64 %after, %threads
  %following = select i1 %wraps, i64 0, i64 %after
  %round = icmp eq i64 %following, %self
  br i1 %round, label %done, label %range
done:
  ret void
}

; Call the libc function in a field of the pool on its mutex.
define internal void @locking(ptr %pool, ptr %field) #0 {
  %function = load ptr, ptr %field
  %mutex = getelementptr %pool, ptr %pool, i32 0, i32 24
  call i32 %function(ptr %mutex)
  ret void
}

; One turn of a spin loop. Now and then it offers the core to others: there may be more threads than free cores.
define internal void @relax(ptr %pool, i64 %spins) #0 {
entry:
  $pause
  %phase = and i64 %spins, 63
  %due = icmp eq i64 %phase, 63
  br i1 %due, label %yield, label %done
yield:
  %yield.at = getelementptr %pool, ptr %pool, i32 0, i32 7
  %function = load ptr, ptr %yield.at
  call i32 %function()
  br label %done
done:
  ret void
}

define internal void @wake(ptr %pool) #0 {
  %lock.at = getelementptr %pool, ptr %pool, i32 0, i32 3
  %unlock.at = getelementptr %pool, ptr %pool, i32 0, i32 4
  %wake.at = getelementptr %pool, ptr %pool, i32 0, i32 6
  %condition = getelementptr %pool, ptr %pool, i32 0, i32 25
  %broadcast = load ptr, ptr %wake.at
  call void @locking(ptr %pool, ptr %lock.at)
  call i32 %broadcast(ptr %condition)
  call void @locking(ptr %pool, ptr %unlock.at)
  ret void
}

; OpenMP's threads spin long after their work, and would take the cores from helpers. So a pool may have none of its
; own, and borrow those from a call's first shared kernel to its end. The caller holds `busy`.
define internal void @borrow(ptr %pool, ptr %call, i64 %threads) #0 {
entry:
  %start.at = getelementptr %pool, ptr %pool, i32 0, i32 23, i32 0
  %borrower.at = getelementptr %pool, ptr %pool, i32 0, i32 23, i32 2
  %members.at = getelementptr %pool, ptr %pool, i32 0, i32 23, i32 3
  %ending.at = getelementptr %pool, ptr %pool, i32 0, i32 23, i32 4
  %start = load ptr, ptr %start.at
  %borrower = load atomic ptr, ptr %borrower.at acquire, align 8
  %may = icmp ne ptr %start, null
  %must = icmp eq ptr %borrower, null
  %due = and i1 %may, %must
  br i1 %due, label %begin, label %done
begin:
  store atomic ptr %call, ptr %borrower.at monotonic, align 8
  store i64 1, ptr %members.at
  store i64 0, ptr %ending.at
  %count = trunc i64 %threads to i32
  call void %start(ptr @member, ptr %call, i32 %count)
  br label %done
done:
  ret void
}

; A borrowed thread's life. It puts its floating-point mode aside behind a copy of the call.
define internal void @member(ptr %call) #0 {
  %own = alloca { %call, [$mode x i64] }
  %fields = load %call, ptr %call
  store %call %fields, ptr %own
  %pool = extractvalue %call %fields, 2
  %members.at = getelementptr %pool, ptr %pool, i32 0, i32 23, i32 3
  %self = atomicrmw add ptr %members.at, i64 1 monotonic
  call void @enter(ptr %own)
  call void @help(ptr %pool, i64 %self)
  call void @leave(ptr %own)
  ret void
}

define internal void @give_back(ptr %pool, ptr %call) #0 {
entry:
  %end.at = getelementptr %pool, ptr %pool, i32 0, i32 23, i32 1
  %borrower.at = getelementptr %pool, ptr %pool, i32 0, i32 23, i32 2
  %ending.at = getelementptr %pool, ptr %pool, i32 0, i32 23, i32 4
  %borrower = load atomic ptr, ptr %borrower.at monotonic, align 8
  %due = icmp eq ptr %borrower, %call
  br i1 %due, label %finish, label %done
finish:
  store atomic i64 1, ptr %ending.at seq_cst, align 8
  call void @wake(ptr %pool)
  %end = load ptr, ptr %end.at
  call void %end()
  store atomic ptr null, ptr %borrower.at release, align 8
  br label %done
done:
  ret void
}

; Do all tasks of a kernel, unless the call is interrupted. A caller that finds the pool busy does them alone.
define hidden void @run(ptr %call, ptr %kernel, ptr %arguments, i64 %tasks) #0 {
entry:
  %interrupted = call i1 @poll(ptr %call)
  br i1 %interrupted, label %skip, label %start
skip:
  ret void
start:
  %pool.at = getelementptr %call, ptr %call, i32 0, i32 2
  %pool = load ptr, ptr %pool.at
  %threads.at = getelementptr %pool, ptr %pool, i32 0, i32 2
  %busy.at = getelementptr %pool, ptr %pool, i32 0, i32 22
  %state.at = getelementptr %pool, ptr %pool, i32 0, i32 16
  %threads = load i64, ptr %threads.at
  %sharers = call i64 @llvm.umin(i64 %threads, i64 %tasks)
  %single = icmp eq i64 %sharers, 1
  br i1 %single, label %alone, label %try
try:
  %busy = atomicrmw xchg ptr %busy.at, i64 1 acquire
  %free = icmp eq i64 %busy, 0
  br i1 %free, label %share, label %alone
alone:
  call void %kernel(ptr %arguments, i64 0, i64 %tasks, ptr %call, i64 0)
  ret void
share:
  %owner = phi i64 [0, %try], [%following, %share]
  %first = phi i64 [0, %try], [%stop, %share]
  %following = add i64 %owner, 1
  %scaled = mul i64 %tasks, %following
  %stop = udiv i64 %scaled, %threads
  %next.at = getelementptr %pool, ptr %pool, i32 0, i32 26, i64 %owner, i32 0
  %stop.at = getelementptr %pool, ptr %pool, i32 0, i32 26, i64 %owner, i32 1
  store i64 %first, ptr %next.at
  store i64 %stop, ptr %stop.at
  %shared = icmp eq i64 %following, %threads
  br i1 %shared, label %publish, label %share
publish:
  %kernel.at = getelementptr %pool, ptr %pool, i32 0, i32 17
  %arguments.at = getelementptr %pool, ptr %pool, i32 0, i32 18
  %call.at = getelementptr %pool, ptr %pool, i32 0, i32 19
  %grain.at = getelementptr %pool, ptr %pool, i32 0, i32 20
  %sleepers.at = getelementptr %pool, ptr %pool, i32 0, i32 21
  %claims = mul i64 %threads, 32
  %each = udiv i64 %tasks, %claims
  %grain = call i64 @llvm.umax(i64 %each, i64 1)
  store ptr %kernel, ptr %kernel.at
  store ptr %arguments, ptr %arguments.at
  store ptr %call, ptr %call.at
  store i64 %grain, ptr %grain.at
  call void @borrow(ptr %pool, ptr %call, i64 %threads)
  atomicrmw add ptr %state.at, i64 2147483648 seq_cst  ; the closing bit carries into the job's number
  %sleepers = load atomic i64, ptr %sleepers.at seq_cst, align 8
  %awake = icmp eq i64 %sleepers, 0
  br i1 %awake, label %work, label %wake
wake:
  call void @wake(ptr %pool)
  br label %work
work:
  call void @drain(ptr %pool, i64 0)
  atomicrmw or ptr %state.at, i64 2147483648 acq_rel
  br label %check
check:
  %spins = phi i64 [0, %work], [%more, %spin], [0, %yield]
  %state = load atomic i64, ptr %state.at acquire, align 8
  %helpers = and i64 %state, 2147483647
  %finished = icmp eq i64 %helpers, 0
  br i1 %finished, label %done, label %spin
spin:
  $pause
  %more = add i64 %spins, 1
  %patient = icmp ult i64 %more, 2000
  br i1 %patient, label %check, label %yield
yield:  ; a helper may be waiting for this core, or be in a loop that only Ctrl-C ends
  call i1 @poll(ptr %call)
  %yield.at = getelementptr %pool, ptr %pool, i32 0, i32 7
  %function = load ptr, ptr %yield.at
  call i32 %function()
  br label %check
done:
  store atomic i64 0, ptr %busy.at release, align 8
  ret void
}

; A helper's life: join each job that is still open, spin a while for the next one, and then sleep.
define hidden void @help(ptr %pool, i64 %self) #0 {
entry:
  %lock.at = getelementptr %pool, ptr %pool, i32 0, i32 3
  %unlock.at = getelementptr %pool, ptr %pool, i32 0, i32 4
  %wait.at = getelementptr %pool, ptr %pool, i32 0, i32 5
  %state.at = getelementptr %pool, ptr %pool, i32 0, i32 16
  %sleepers.at = getelementptr %pool, ptr %pool, i32 0, i32 21
  %ending.at = getelementptr %pool, ptr %pool, i32 0, i32 23, i32 4
  %mutex = getelementptr %pool, ptr %pool, i32 0, i32 24
  %condition = getelementptr %pool, ptr %pool, i32 0, i32 25
  br label %check
check:
  %seen = phi i64 [0, %entry], [%job, %new], [%seen, %join], [%job, %work], [%seen, %spin], [%seen, %woken]
  %spins = phi i64 [0, %entry], [0, %new], [0, %join], [0, %work], [%more, %spin], [0, %woken]
  %state = load atomic i64, ptr %state.at monotonic, align 8
  %job = lshr i64 %state, 32
  %old = icmp eq i64 %job, %seen
  br i1 %old, label %idle, label %new
idle:
  %ending = load atomic i64, ptr %ending.at monotonic, align 8
  %stays = icmp eq i64 %ending, 0
  br i1 %stays, label %spin, label %leave
leave:
  ret void
new:
  %closing = and i64 %state, 2147483648
  %open = icmp eq i64 %closing, 0
  br i1 %open, label %join, label %check
join:
  %joined = add i64 %state, 1
  %attempt = cmpxchg ptr %state.at, i64 %state, i64 %joined acquire monotonic
  %inside = extractvalue { i64, i1 } %attempt, 1
  br i1 %inside, label %work, label %check
work:
  call void @drain(ptr %pool, i64 %self)
  atomicrmw sub ptr %state.at, i64 1 release
  br label %check
spin:
  call void @relax(ptr %pool, i64 %spins)
  %more = add i64 %spins, 1
  %patient = icmp ult i64 %more, 16000
  br i1 %patient, label %check, label %tired
tired:
  call void @locking(ptr %pool, ptr %lock.at)
  atomicrmw add ptr %sleepers.at, i64 1 seq_cst
  %latest = load atomic i64, ptr %state.at seq_cst, align 8
  %latest.job = lshr i64 %latest, 32
  %still = icmp eq i64 %latest.job, %seen
  %ended = load atomic i64, ptr %ending.at seq_cst, align 8
  %wanted = icmp eq i64 %ended, 0
  %waits = and i1 %still, %wanted
  br i1 %waits, label %sleep, label %woken
sleep:
  %wait = load ptr, ptr %wait.at
  call i32 %wait(ptr %condition, ptr %mutex)
  br label %woken
woken:
  atomicrmw sub ptr %sleepers.at, i64 1 monotonic
  call void @locking(ptr %pool, ptr %unlock.at)
  br label %check
}

; Give a cell new pages for more than `wanted` bytes, and return 0; or leave it empty, and return 1.
define hidden i64 @grow(ptr %cells, ptr %cell, i64 %wanted) #0 {
entry:
  %fields = load %cells, ptr %cells
  %room.at = getelementptr %cells, ptr %cells, i32 0, i32 2
  %old = load %cell, ptr %cell
  %held = extractvalue %cell %old, 1
  %before = extractvalue %cells %fields, 2
  %room = add i64 %before, %held
  store i64 %room, ptr %room.at
  store %cell zeroinitializer, ptr %cell
  %empty = icmp eq i64 %held, 0
  br i1 %empty, label %check, label %free
free:
  %unmap = extractvalue %cells %fields, 5
  %pages = extractvalue %cell %old, 0
  call i32 %unmap(ptr %pages, i64 %held)
  br label %check
check:  ; the system would grant more than there is, and then kill the process
  %left = call i64 @llvm.smax(i64 %room, i64 0)
  %fits = icmp ule i64 %wanted, %left
  br i1 %fits, label %get, label %fail
get:  ; with some to spare, so that a tensor which grows step by step seldom comes here
  %half = lshr i64 %wanted, 1
  %spare = call i64 @llvm.umin(i64 %half, i64 $spare)
  %ample = add i64 %wanted, %spare
  %huge = icmp uge i64 %ample, 1048576
  %mask = select i1 %huge, i64 2097151, i64 65535
  %last = or i64 %ample, %mask
  %size = add i64 %last, 1
  %map = extractvalue %cells %fields, 4
  %new = call ptr %map(ptr null, i64 %size, i32 $access, i32 $private, i32 -1, i64 0)
  %refused = icmp eq ptr %new, inttoptr (i64 -1 to ptr)
  br i1 %refused, label %fail, label %keep
keep:
  %size.at = getelementptr %cell, ptr %cell, i32 0, i32 1
  %after = sub i64 %room, %size
  store ptr %new, ptr %cell
  store i64 %size, ptr %size.at
  store i64 %after, ptr %room.at
  br i1 %huge, label %hint, label %done
hint:
  %advise = extractvalue %cells %fields, 6
  call i32 %advise(ptr %new, i64 %size, i32 $advice)
  br label %done
done:
  ret i64 0
fail:
  %wanted.at = getelementptr %cells, ptr %cells, i32 0, i32 3
  store i64 %wanted, ptr %wanted.at
  ret i64 1
}

; Python calls this on its main thread, which `threading` cannot name under gevent.
define hidden i32 @note_main_thread(ptr %pool) #0 {
  %self.at = getelementptr %pool, ptr %pool, i32 0, i32 8
  %self = load ptr, ptr %self.at
  %this = call i64 %self()
  store i64 %this, ptr %pool
  ret i32 0
}

; Tells whether a signal handler has raised during this call, as Ctrl-C's does. Whoever asked then returns at once.
; Handlers run on Python's main thread and need the GIL, so only that thread looks, about every 2^26 nanoseconds.
define hidden i1 @poll(ptr %call) #0 {
entry:
  %time = alloca { i64, i64 }
  %pool.at = getelementptr %call, ptr %call, i32 0, i32 2
  %interrupted.at = getelementptr %call, ptr %call, i32 0, i32 3
  %interrupted = load atomic i64, ptr %interrupted.at monotonic, align 8
  %known = icmp ne i64 %interrupted, 0
  br i1 %known, label %yes, label %thread
thread:
  %pool = load ptr, ptr %pool.at
  %self.at = getelementptr %pool, ptr %pool, i32 0, i32 8
  %self = load ptr, ptr %self.at
  %this = call i64 %self()
  %main = load i64, ptr %pool
  %handles = icmp eq i64 %this, %main
  br i1 %handles, label %clock, label %no
clock:
  %clock.at = getelementptr %pool, ptr %pool, i32 0, i32 9
  %last.at = getelementptr %pool, ptr %pool, i32 0, i32 1
  %nanoseconds.at = getelementptr { i64, i64 }, ptr %time, i32 0, i32 1
  %read = load ptr, ptr %clock.at
  call i32 %read(i32 $clock, ptr %time)
  %nanoseconds = load i64, ptr %nanoseconds.at
  %now = lshr i64 %nanoseconds, 26
  %last = load i64, ptr %last.at
  %recent = icmp eq i64 %now, %last
  br i1 %recent, label %no, label %look
look:
  store i64 %now, ptr %last.at
  %ensure.at = getelementptr %pool, ptr %pool, i32 0, i32 12
  %release.at = getelementptr %pool, ptr %pool, i32 0, i32 13
  %check.at = getelementptr %pool, ptr %pool, i32 0, i32 14
  %ensure = load ptr, ptr %ensure.at
  %release = load ptr, ptr %release.at
  %check = load ptr, ptr %check.at
  call void @leave(ptr %call)
  %held = call i32 %ensure()
  %status = call i32 %check()
  call void %release(i32 %held)
  call void @enter(ptr %call)
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %note, label %no
note:
  store atomic i64 1, ptr %interrupted.at monotonic, align 8
  br label %yes
yes:
  ret i1 true
no:
  ret i1 false
}

; A built-in method of a numpy array that holds a %call: it runs the entry on a tuple of numpy arrays.
; In Python, asking each array for its address would take a microsecond, and a call through ctypes half of one.
define hidden ptr @call(ptr %record, ptr %tuple) #0 {
entry:
  %call.at = getelementptr i8, ptr %record, i64 $data
  %call = load ptr, ptr %call.at
  %fields = load %call, ptr %call
  %count = extractvalue %call %fields, 5
  %memories = alloca ptr, i64 %count
  %items = getelementptr i8, ptr %tuple, i64 $items
  br label %check
check:
  %i = phi i64 [0, %entry], [%following, %fetch]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %fetch, label %run
fetch:
  %array.at = getelementptr ptr, ptr %items, i64 %i
  %array = load ptr, ptr %array.at
  %data.at = getelementptr i8, ptr %array, i64 $data
  %data = load ptr, ptr %data.at
  %memory.at = getelementptr ptr, ptr %memories, i64 %i
  store ptr %data, ptr %memory.at
  %following = add i64 %i, 1
  br label %check
run:
  %function = extractvalue %call %fields, 4
  %weights = extractvalue %call %fields, 6
  %arena = extractvalue %call %fields, 7
  %pool = extractvalue %call %fields, 2
  %save.at = getelementptr %pool, ptr %pool, i32 0, i32 10
  %restore.at = getelementptr %pool, ptr %pool, i32 0, i32 11
  %save = load ptr, ptr %save.at
  %restore = load ptr, ptr %restore.at
  %thread = call ptr %save()
  call void @enter(ptr %call)
  call void %function(ptr %memories, ptr %weights, ptr %arena, ptr %call)
  call void @give_back(ptr %pool, ptr %call)
  call void @leave(ptr %call)
  call void %restore(ptr %thread)
  %interrupted.at = getelementptr %call, ptr %call, i32 0, i32 3
  %interrupted = load i64, ptr %interrupted.at
  %raised = icmp ne i64 %interrupted, 0
  br i1 %raised, label %raise, label %return
raise:
  ret ptr null
return:
  %hold.at = getelementptr %pool, ptr %pool, i32 0, i32 15
  %hold = load ptr, ptr %hold.at
  call void %hold(ptr %record)
  ret ptr %record
}

attributes #0 = { nounwind }
