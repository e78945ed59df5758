; The thread pool of host targets. Its user adds `@poll`, and the system's functions `@os.*` from `pyre.system`.
;
; A line takes up to 200 ns from one core to another, so a hand-off moves only two: the caller writes the job, and each
; helper how much of it it has done. The job's tasks are cut into pieces, and each thread has a range of those, which it
; claims on a line of its own. Only a thread that has waited a while looks at the others' claims, and takes from them.
; Nobody waits for a helper that has claimed nothing, so one may be asleep, or have no core.
;
; It is right under a weak memory order, such as Arm's, by four pairs of atomics:
; - A job's fields, and all that earlier kernels wrote, are released by the store to `job` and acquired by its load.
;   A thread reads them only while it holds a piece, when the caller cannot have gone on to another job.
; - A helper's results are released by its store to `done`, and acquired by the caller's wait for all pieces.
;   That does not order streaming stores, so a kernel that has any ends with a fence.
; - `busy` hands the pool from one caller to the next.
; - A caller writes `job` or `ending` and then reads `sleepers`, and a tired helper does the reverse. These are
;   seq_cst, so one of the two sees the other, and no helper sleeps through a job.
; Claims order nothing, and are monotonic.

; `job`, `claimed` and `done` have a job's number above their low 16 bits, and in those a number of pieces.
; Each group of fields has 128 bytes, the longest line of a cache.
%pool = type {
  i64, i64, i64, [13 x i64],           ; 0 threads, 1 Python's main thread, 2 when that last looked for signals
  i64, ptr, ptr, ptr, i64,             ; 4 job, 5 kernel, 6 arguments, 7 call, 8 tasks
  i64, i64, %team,                     ; 9 sleepers, 10 nothing, 11 the helpers, if they are borrowed
  [256 x i8],                          ; 12 the monitor that helpers sleep on
  %line, [0 x { %line, %line }]        ; 13 busy, 14 for each thread: the end of what is claimed of its range, and done
}
%line = type { i64, [15 x i64] }
%team = type {
  ptr, ptr,                            ; from OpenMP: 0 start and 1 end a parallel region
  ptr, i64, i64,                       ; 2 the call that has started one, 3 its members so far, 4 whether it is ending
  ptr, [3 x i64]                       ; 5 what a member runs
}
%call = type {
  ptr, ptr,                            ; 0 run and 1 poll, which compiled programs rely on
  ptr                                  ; 2 pool
}

; Make a pool out of zeros: 640 bytes, and 256 for each thread.
define internal void @open(ptr %pool, i64 %threads) #0 {
  %monitor = getelementptr %pool, ptr %pool, i32 0, i32 12
  store i64 %threads, ptr %pool
  call void @os.open(ptr %monitor)
  ret void
}

; Where a part starts, if `whole` is cut into so many `parts`. The first ones are the larger.
define internal i64 @start_of(i64 %part, i64 %whole, i64 %parts) #0 {
  %scaled = mul i64 %whole, %part
  %padded = add i64 %scaled, %parts
  %rounded = sub i64 %padded, 1
  %start = udiv i64 %rounded, %parts
  ret i64 %start
}

; Do what is left of a range, and return the number of pieces. A claim waits for all stores, so it takes half at a time.
define internal i64 @drain(ptr %pool, i64 %job, i64 %owner, i64 %self) #0 {
entry:
  %kernel.at = getelementptr %pool, ptr %pool, i32 0, i32 5
  %arguments.at = getelementptr %pool, ptr %pool, i32 0, i32 6
  %call.at = getelementptr %pool, ptr %pool, i32 0, i32 7
  %tasks.at = getelementptr %pool, ptr %pool, i32 0, i32 8
  %claimed.at = getelementptr %pool, ptr %pool, i32 0, i32 14, i64 %owner, i32 0
  %threads = load i64, ptr %pool
  %pieces = and i64 %job, 65535
  %base = sub i64 %job, %pieces
  %neighbour = add i64 %owner, 1
  %low = call i64 @start_of(i64 %owner, i64 %pieces, i64 %threads)
  %high = call i64 @start_of(i64 %neighbour, i64 %pieces, i64 %threads)
  %start = add i64 %base, %low
  %stop = add i64 %base, %high
  br label %look
look:
  %count = phi i64 [0, %entry], [%count, %claim], [%sum, %work]
  %claimed = load atomic i64, ptr %claimed.at monotonic, align 8
  %from = call i64 @llvm.umax(i64 %claimed, i64 %start)
  %some = icmp ult i64 %from, %stop  ; not if a later job has been here
  br i1 %some, label %claim, label %done
claim:
  %left = sub i64 %stop, %from
  %spared = lshr i64 %left, 1
  %to = sub i64 %stop, %spared
  %attempt = cmpxchg ptr %claimed.at, i64 %claimed, i64 %to monotonic monotonic
  %won = extractvalue { i64, i1 } %attempt, 1
  br i1 %won, label %work, label %look
work:
  %kernel = load ptr, ptr %kernel.at
  %arguments = load ptr, ptr %arguments.at
  %call = load ptr, ptr %call.at
  %tasks = load i64, ptr %tasks.at
  %first.piece = sub i64 %from, %base
  %last.piece = sub i64 %to, %base
  %first = call i64 @start_of(i64 %first.piece, i64 %tasks, i64 %pieces)
  %last = call i64 @start_of(i64 %last.piece, i64 %tasks, i64 %pieces)
  call void %kernel(ptr %arguments, i64 %first, i64 %last, ptr %call, i64 %self)
  %taken = sub i64 %to, %from
  %sum = add i64 %count, %taken
  br label %look
done:
  ret i64 %count
}

; Drain so many ranges, from one's own on, and add to `done`.
define internal void @work(ptr %pool, i64 %job, i64 %self, i64 %ranges) #0 {
entry:
  %done.at = getelementptr %pool, ptr %pool, i32 0, i32 14, i64 %self, i32 1
  %threads = load i64, ptr %pool
  %base = and i64 %job, -65536
  br label %range
range:
  %passed = phi i64 [0, %entry], [%more, %next]
  %ahead = add i64 %self, %passed
  %owner = urem i64 %ahead, %threads
  %count = call i64 @drain(ptr %pool, i64 %job, i64 %owner, i64 %self)
  %idle = icmp eq i64 %count, 0
  br i1 %idle, label %next, label %note
note:
  %old = load atomic i64, ptr %done.at monotonic, align 8
  %before = call i64 @llvm.umax(i64 %old, i64 %base)
  %after = add i64 %before, %count
  store atomic i64 %after, ptr %done.at release, align 8
  br label %next
next:
  %more = add i64 %passed, 1
  %all = icmp eq i64 %more, %ranges
  br i1 %all, label %end, label %range
end:
  ret void
}

; In one turn of a wait, after about a microsecond, take what the others have not got to.
define internal void @steal(ptr %pool, i64 %job, i64 %self, i64 %spins) #0 {
entry:
  %due = icmp eq i64 %spins, 32
  br i1 %due, label %take, label %done
take:
  %threads = load i64, ptr %pool
  call void @work(ptr %pool, i64 %job, i64 %self, i64 %threads)
  br label %done
done:
  ret void
}

define internal i1 @is_finished(ptr %pool, i64 %job) #0 {
entry:
  %threads = load i64, ptr %pool
  %base = and i64 %job, -65536
  br label %each
each:
  %thread = phi i64 [0, %entry], [%following, %each]
  %total = phi i64 [%base, %entry], [%sum, %each]
  %done.at = getelementptr %pool, ptr %pool, i32 0, i32 14, i64 %thread, i32 1
  %done = load atomic i64, ptr %done.at acquire, align 8
  %count = call i64 @llvm.usub.sat(i64 %done, i64 %base)
  %sum = add i64 %total, %count
  %following = add i64 %thread, 1
  %all = icmp eq i64 %following, %threads
  br i1 %all, label %end, label %each
end:
  %finished = icmp eq i64 %sum, %job
  ret i1 %finished
}

; One turn of a spin loop. After some microseconds it now and then offers the core, which others may be waiting for.
define internal void @relax(i64 %spins) #0 {
entry:
  $pause
  %phase = and i64 %spins, 63
  %turn = icmp eq i64 %phase, 63
  %long = icmp ugt i64 %spins, 192
  %due = and i1 %turn, %long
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
  %busy.at = getelementptr %pool, ptr %pool, i32 0, i32 13
  %job.at = getelementptr %pool, ptr %pool, i32 0, i32 4
  %threads = load i64, ptr %threads.at
  %sharers = call i64 @llvm.umin(i64 %threads, i64 %tasks)
  %single = icmp eq i64 %sharers, 1
  br i1 %single, label %alone, label %try
try:
  %busy = atomicrmw xchg ptr %busy.at, i64 1 acquire
  %free = icmp eq i64 %busy, 0
  br i1 %free, label %publish, label %alone
alone:
  call void %kernel(ptr %arguments, i64 0, i64 %tasks, ptr %call, i64 0)
  ret void
publish:
  %kernel.at = getelementptr %pool, ptr %pool, i32 0, i32 5
  %arguments.at = getelementptr %pool, ptr %pool, i32 0, i32 6
  %call.at = getelementptr %pool, ptr %pool, i32 0, i32 7
  %tasks.at = getelementptr %pool, ptr %pool, i32 0, i32 8
  %sleepers.at = getelementptr %pool, ptr %pool, i32 0, i32 9
  call void @borrow(ptr %pool, ptr %call, i64 %threads)
  %most = mul i64 %threads, 32
  %pieces = call i64 @llvm.umin(i64 %tasks, i64 %most)
  %last = load atomic i64, ptr %job.at monotonic, align 8
  %full = or i64 %last, 65535
  %base = add i64 %full, 1
  %job = add i64 %base, %pieces
  store ptr %kernel, ptr %kernel.at
  store ptr %arguments, ptr %arguments.at
  store ptr %call, ptr %call.at
  store i64 %tasks, ptr %tasks.at
  store atomic i64 %job, ptr %job.at seq_cst, align 8
  %sleepers = load atomic i64, ptr %sleepers.at seq_cst, align 8
  %awake = icmp eq i64 %sleepers, 0
  br i1 %awake, label %work, label %wake
wake:
  call void @wake(ptr %pool)
  br label %work
work:
  call void @work(ptr %pool, i64 %job, i64 0, i64 1)
  br label %check
check:
  %spins = phi i64 [0, %work], [%more, %spin], [0, %yield]
  %finished = call i1 @is_finished(ptr %pool, i64 %job)
  br i1 %finished, label %done, label %spin
spin:
  $pause
  call void @steal(ptr %pool, i64 %job, i64 0, i64 %spins)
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

; A helper's life: take part in each job, spin a while for the next one, and then sleep.
define internal void @help(ptr %pool, i64 %self) #0 {
entry:
  %job.at = getelementptr %pool, ptr %pool, i32 0, i32 4
  %sleepers.at = getelementptr %pool, ptr %pool, i32 0, i32 9
  %ending.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 4
  %monitor = getelementptr %pool, ptr %pool, i32 0, i32 12
  br label %check
check:
  %seen = phi i64 [0, %entry], [%job, %work], [%seen, %spin], [%seen, %woken]
  %spins = phi i64 [0, %entry], [0, %work], [%more, %spin], [0, %woken]
  %job = load atomic i64, ptr %job.at acquire, align 8
  %old = icmp eq i64 %job, %seen
  br i1 %old, label %idle, label %work
idle:
  %ending = load atomic i64, ptr %ending.at monotonic, align 8
  %stays = icmp eq i64 %ending, 0
  br i1 %stays, label %spin, label %leave
leave:
  ret void
work:
  call void @work(ptr %pool, i64 %job, i64 %self, i64 1)
  br label %check
spin:
  call void @relax(i64 %spins)
  call void @steal(ptr %pool, i64 %job, i64 %self, i64 %spins)
  %more = add i64 %spins, 1
  %patient = icmp ult i64 %more, 16000
  br i1 %patient, label %check, label %tired
tired:
  call void @os.lock(ptr %monitor)
  atomicrmw add ptr %sleepers.at, i64 1 seq_cst
  %latest = load atomic i64, ptr %job.at seq_cst, align 8
  %still = icmp eq i64 %latest, %seen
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
