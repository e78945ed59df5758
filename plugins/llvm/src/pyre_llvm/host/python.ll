; How Python calls compiled code and starts the pool's threads. runtime.py has its other side.

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare i32 @Py_AddPendingCall(ptr, ptr)
declare void @Py_IncRef(ptr)

%python = type {
  %call, i64,                          ; 1 whether it is interrupted
  ptr, i64, ptr, ptr                   ; 2 entry, 3 number of arrays, 4 weights, 5 arena
}                                      ; room for the caller's floating-point mode follows

; `start` and `end` are OpenMP's, or null for a pool with helpers of its own.
define hidden $convention void @open_pool(ptr %pool, i64 %threads, ptr %start, ptr %end) #0 {
  %start.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 0
  %end.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 1
  %member.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 5
  store ptr %start, ptr %start.at
  store ptr %end, ptr %end.at
  store ptr @member, ptr %member.at
  call void @open(ptr %pool, i64 %threads)
  call i32 @Py_AddPendingCall(ptr @note_main_thread, ptr %pool)
  ret void
}

define hidden $convention void @helper(ptr %pool, i64 %self) #0 {
  call void @help(ptr %pool, i64 %self)
  ret void
}

; The life of a thread that is borrowed from OpenMP.
define internal $convention void @member(ptr %pool) #0 {
  %mode = alloca [8 x i64]
  %members.at = getelementptr %pool, ptr %pool, i32 0, i32 11, i32 3
  %self = atomicrmw add ptr %members.at, i64 1 monotonic
  call void @os.enter(ptr %mode)
  call void @help(ptr %pool, i64 %self)
  call void @os.leave(ptr %mode)
  ret void
}

; Python calls this on its main thread, which `threading` cannot name under gevent.
define internal $convention i32 @note_main_thread(ptr %pool) #0 {
  %main.at = getelementptr %pool, ptr %pool, i32 0, i32 1
  %this = call i64 @os.thread()
  store atomic i64 %this, ptr %main.at monotonic, align 8
  ret i32 0
}

; Tells whether a signal handler has raised during this call, as Ctrl-C's does. Whoever asked then returns at once.
; Handlers run on Python's main thread and need the GIL, so only that thread looks, once in a tick.
define hidden i1 @poll(ptr %call) #0 {
entry:
  %pool.at = getelementptr %call, ptr %call, i32 0, i32 2
  %interrupted.at = getelementptr %python, ptr %call, i32 0, i32 1
  %interrupted = load atomic i64, ptr %interrupted.at monotonic, align 8
  %known = icmp ne i64 %interrupted, 0
  br i1 %known, label %yes, label %thread
thread:
  %pool = load ptr, ptr %pool.at
  %main.at = getelementptr %pool, ptr %pool, i32 0, i32 1
  %this = call i64 @os.thread()
  %main = load atomic i64, ptr %main.at monotonic, align 8
  %handles = icmp eq i64 %this, %main
  br i1 %handles, label %clock, label %no
clock:
  %last.at = getelementptr %pool, ptr %pool, i32 0, i32 2
  %now = call i64 @os.tick()
  %last = load i64, ptr %last.at
  %recent = icmp eq i64 %now, %last
  br i1 %recent, label %no, label %look
look:
  store i64 %now, ptr %last.at
  %mode = getelementptr %python, ptr %call, i32 1
  call void @os.leave(ptr %mode)
  %held = call i32 @PyGILState_Ensure()
  %status = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %held)
  call void @os.enter(ptr %mode)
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

; A built-in method of a numpy array that holds a %python: it runs the entry on a tuple of numpy arrays.
; In Python, asking each array for its address would take a microsecond, and a call through ctypes half of one.
define hidden $convention ptr @call(ptr %record, ptr %tuple) #0 {
entry:
  %call.at = getelementptr i8, ptr %record, i64 $data
  %call = load ptr, ptr %call.at
  %mode = getelementptr %python, ptr %call, i32 1
  %fields = load %python, ptr %call
  %count = extractvalue %python %fields, 3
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
  %function = extractvalue %python %fields, 2
  %weights = extractvalue %python %fields, 4
  %arena = extractvalue %python %fields, 5
  %pool = extractvalue %python %fields, 0, 2
  %thread = call ptr @PyEval_SaveThread()
  call void @os.enter(ptr %mode)
  call void %function(ptr %memories, ptr %weights, ptr %arena, ptr %call)
  call void @give_back(ptr %pool, ptr %call)
  call void @os.leave(ptr %mode)
  call void @PyEval_RestoreThread(ptr %thread)
  %interrupted.at = getelementptr %python, ptr %call, i32 0, i32 1
  %interrupted = load i64, ptr %interrupted.at
  %raised = icmp ne i64 %interrupted, 0
  br i1 %raised, label %raise, label %return
raise:
  ret ptr null
return:
  call void @Py_IncRef(ptr %record)
  ret ptr %record
}
