; The thread pool of host targets. Its user adds `@poll`, and the system's functions `@os.*` from `pyre.system`.
;
; It is right under a weak memory order, such as Arm's, by four pairs of atomics:
; - A job's fields, and all that earlier kernels wrote, are released by the add to `state` that opens the job, and are
;   acquired by the exchange that joins it.
; - A helper's results are released by its subtraction from `state`, and acquired by the caller's wait for no helpers.
; - `busy` hands the pool from one caller to the next.
; - A caller writes `state` or `ending` and then reads `sleepers`, and a tired helper does the reverse. These are
;   seq_cst, so one of the two sees the other, and no helper sleeps through a job.
; Claims of tasks order nothing, and are monotonic.

; `state` has the number of the current job in its high half. In its low half are a bit that closes the job to
; latecomers, and the number of helpers that are in it. Each group of fields has 128 bytes, the longest line of a cache.
%pool = type {
  i64, i64, i64, [13 x i64],           ; 0 threads, 1 Python's main thread, 2 when that last looked for signals
  i64, ptr, ptr, ptr, i64,             ; 4 state, 5 kernel, 6 arguments, 7 call, 8 grain
  i64, i64, %team,                     ; 9 sleepers, 10 busy, 11 the helpers, if they are borrowed
  [256 x i8],                          ; 12 the monitor that helpers sleep on
  [0 x %range]                         ; 13 a range of tasks for each thread
}
%team = type {
  ptr, ptr,                            ; from OpenMP: 0 start and 1 end a parallel region
  ptr, i64, i64,                       ; 2 the call that has started one, 3 its members so far, 4 whether it is ending
  ptr, [3 x i64]                       ; 5 what a member runs
}
%range = type { i64, i64, [14 x i64] } ; 0 next, 1 stop
%call = type {
  ptr, ptr,                            ; 0 run and 1 poll, which compiled programs rely on
  ptr                                  ; 2 pool
}

; Make a pool out of zeros: 512 bytes, and 128 for each thread.
define internal void @open(ptr %pool, i64 %threads) #0 {
  %state.at = getelementptr %pool, ptr %pool, i32 0, i32 4
  %monitor = getelementptr %pool, ptr %pool, i32 0, i32 12
  store i64 %threads, ptr %pool
  store i64 2147483648, ptr %state.at
  call void @os.open(ptr %monitor)
  ret void
}

; Do the tasks of one's own range, and then what is left of the others'.
define internal void @drain(ptr %pool, i64 %self) #0 {
entry:
  %threads.at = getelementptr %pool, ptr %pool, i32 0, i32 0
  %kernel.at = getelementptr %pool, ptr %pool, i32 0, i32 5
  %arguments.at = getelementptr %pool, ptr %pool, i32 0, i32 6
  %call.at = getelementptr %pool, ptr %pool, i32 0, i32 7
  %grain.at = getelementptr %pool, ptr %pool, i32 0, i32 8
  %threads = load i64, ptr %threads.at
  %kernel = load ptr, ptr %kernel.at
  %arguments = load ptr, ptr %arguments.at
  %call = load ptr, ptr %call.at
  %grain = load i64, ptr %grain.at
  br label %range
range:
  %owner = phi i64 [%self, %entry], [%following, %exhausted]
  %next.at = getelementptr %pool, ptr %pool, i32 0, i32 13, i64 %owner, i32 0
  %stop.at = getelementptr %pool, ptr %pool, i32 0, i32 13, i64 %owner, i32 1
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

; One turn of a spin loop. Now and then it offers the core to others: there may be more threads than free cores.
define internal void @relax(i64 %spins) #0 {
entry:
  $pause
  %phase = and i64 %spins, 63
  %due = icmp eq i64 %phase, 63
  br i1 %due, label %yield, label %done
yield:
  call void @os.yield()
  br label %done
done:
  ret void
}

define internal void @wake(ptr %pool) #0 {
  %monitor = getelementptr %pool, ptr %pool, i32 0, i32 12
  call void @os.lock(ptr %monitor)
  call void @os.wake(ptr %monitor)
  call void @os.unlock(ptr %monitor)
  ret void
}

; OpenMP's threads spin long after their work, and would take the cores from helpers. So a pool may have none of its
; own, and borrow those from a call's first shared kernel to its end. The caller holds `busy`.
define internal void @borrow(ptr %pool, ptr %call, i64 %threads) #0 {
entry:
  %start.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 0
  %borrower.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 2
  %members.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 3
  %ending.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 4
  %member.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 5
  %start = load ptr, ptr %start.at
  %borrower = load atomic ptr, ptr %borrower.at acquire, align 8
  %may = icmp ne ptr %start, null
  %must = icmp eq ptr %borrower, null
  %due = and i1 %may, %must
  br i1 %due, label %begin, label %done
begin:
  store atomic ptr %call, ptr %borrower.at monotonic, align 8
  store i64 1, ptr %members.at
  store atomic i64 0, ptr %ending.at monotonic, align 8
  %count = trunc i64 %threads to i32
  %member = load ptr, ptr %member.at
  call void %start(ptr %member, ptr %pool, i32 %count)
  br label %done
done:
  ret void
}

define internal void @give_back(ptr %pool, ptr %call) #0 {
entry:
  %end.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 1
  %borrower.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 2
  %ending.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 4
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
  %threads.at = getelementptr %pool, ptr %pool, i32 0, i32 0
  %busy.at = getelementptr %pool, ptr %pool, i32 0, i32 10
  %state.at = getelementptr %pool, ptr %pool, i32 0, i32 4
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
  %next.at = getelementptr %pool, ptr %pool, i32 0, i32 13, i64 %owner, i32 0
  %stop.at = getelementptr %pool, ptr %pool, i32 0, i32 13, i64 %owner, i32 1
  store i64 %first, ptr %next.at
  store i64 %stop, ptr %stop.at
  %shared = icmp eq i64 %following, %threads
  br i1 %shared, label %publish, label %share
publish:
  %kernel.at = getelementptr %pool, ptr %pool, i32 0, i32 5
  %arguments.at = getelementptr %pool, ptr %pool, i32 0, i32 6
  %call.at = getelementptr %pool, ptr %pool, i32 0, i32 7
  %grain.at = getelementptr %pool, ptr %pool, i32 0, i32 8
  %sleepers.at = getelementptr %pool, ptr %pool, i32 0, i32 9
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
  call void @os.yield()
  br label %check
done:
  store atomic i64 0, ptr %busy.at release, align 8
  ret void
}

; A helper's life: join each job that is still open, spin a while for the next one, and then sleep.
define internal void @help(ptr %pool, i64 %self) #0 {
entry:
  %state.at = getelementptr %pool, ptr %pool, i32 0, i32 4
  %sleepers.at = getelementptr %pool, ptr %pool, i32 0, i32 9
  %ending.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 4
  %monitor = getelementptr %pool, ptr %pool, i32 0, i32 12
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
  call void @relax(i64 %spins)
  %more = add i64 %spins, 1
  %patient = icmp ult i64 %more, 16000
  br i1 %patient, label %check, label %tired
tired:
  call void @os.lock(ptr %monitor)
  atomicrmw add ptr %sleepers.at, i64 1 seq_cst
  %latest = load atomic i64, ptr %state.at seq_cst, align 8
  %latest.job = lshr i64 %latest, 32
  %still = icmp eq i64 %latest.job, %seen
  %ended = load atomic i64, ptr %ending.at seq_cst, align 8
  %wanted = icmp eq i64 %ended, 0
  %waits = and i1 %still, %wanted
  br i1 %waits, label %sleep, label %woken
sleep:
  call void @os.sleep(ptr %monitor)
  br label %woken
woken:
  atomicrmw sub ptr %sleepers.at, i64 1 monotonic
  call void @os.unlock(ptr %monitor)
  br label %check
}
