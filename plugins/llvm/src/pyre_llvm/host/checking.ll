; A whole call from Python as one built-in method: in Python, checking an array takes longer than a small program.

declare i64 @PySequence_Size(ptr)
declare ptr @PySequence_GetItem(ptr, i64)
declare ptr @PyTuple_New(i64)
declare ptr @PyList_New(i64)
declare i32 @PyList_SetItem(ptr, i64, ptr)
declare ptr @PyObject_CallNoArgs(ptr)
declare void @Py_DecRef(ptr)

%array = type { ptr, i32, ptr, ptr, ptr, ptr, i32 }  ; after its header: 1 rank, 2 shape, 5 dtype, 6 flags
%wanted = type { ptr, ptr, ptr, ptr, i64, i64 }      ; 0 ndarray, 1 list, 2 tuple, 3 None, 4 inputs, 5 results
%input = type { ptr, i64 }                           ; 0 dtype, 1 rank. One follows for each, with its shape after it.

define internal ptr @type_of(ptr %object) #0 {
  %fields = getelementptr i8, ptr %object, i64 $data
  %type.at = getelementptr ptr, ptr %fields, i64 -1
  %type = load ptr, ptr %type.at
  ret ptr %type
}

; The place of the next %input, if the object is a contiguous, aligned array like this one. Otherwise null.
define internal ptr @match(ptr %object, ptr %ndarray, ptr %input) #0 {
entry:
  %type = call ptr @type_of(ptr %object)
  %is_array = icmp eq ptr %type, %ndarray
  br i1 %is_array, label %kind, label %no
kind:
  %fields.at = getelementptr i8, ptr %object, i64 $data
  %fields = load %array, ptr %fields.at
  %rank.narrow = extractvalue %array %fields, 1
  %shape = extractvalue %array %fields, 2
  %dtype = extractvalue %array %fields, 5
  %flags = extractvalue %array %fields, 6
  %wanted = load %input, ptr %input
  %wanted.dtype = extractvalue %input %wanted, 0
  %wanted.rank = extractvalue %input %wanted, 1
  %rank = sext i32 %rank.narrow to i64
  %layout = and i32 %flags, 257  ; contiguous and aligned
  %same.dtype = icmp eq ptr %dtype, %wanted.dtype
  %same.rank = icmp eq i64 %rank, %wanted.rank
  %same.layout = icmp eq i32 %layout, 257
  %same.type = and i1 %same.dtype, %same.rank
  %same = and i1 %same.type, %same.layout
  %sizes = getelementptr %input, ptr %input, i32 1
  br i1 %same, label %check, label %no
check:
  %i = phi i64 [0, %kind], [%following, %compare]
  %next = getelementptr i64, ptr %sizes, i64 %i
  %more = icmp ult i64 %i, %rank
  br i1 %more, label %compare, label %yes
compare:
  %size.at = getelementptr i64, ptr %shape, i64 %i
  %size = load i64, ptr %size.at
  %wanted.size = load i64, ptr %next
  %following = add i64 %i, 1
  %same.size = icmp eq i64 %size, %wanted.size
  br i1 %same.size, label %check, label %no
yes:
  ret ptr %next
no:
  ret ptr null
}

; A method of a tuple: the arrays that hold a %python and a %wanted, and then a function that makes each result.
; It gives a list of the results, or None unless it gets a list or a tuple of just the wanted arrays.
define hidden $convention ptr @check_and_call(ptr %self, ptr %inputs) #0 {
entry:
  %own = getelementptr i8, ptr %self, i64 $items
  %record = load ptr, ptr %own
  %table.at = getelementptr ptr, ptr %own, i64 1
  %table = load ptr, ptr %table.at
  %wanted.at = getelementptr i8, ptr %table, i64 $data
  %wanted = load ptr, ptr %wanted.at
  %fields = load %wanted, ptr %wanted
  %ndarray = extractvalue %wanted %fields, 0
  %list = extractvalue %wanted %fields, 1
  %tuple = extractvalue %wanted %fields, 2
  %none = extractvalue %wanted %fields, 3
  %taken = extractvalue %wanted %fields, 4
  %given = extractvalue %wanted %fields, 5
  %type = call ptr @type_of(ptr %inputs)
  %is_list = icmp eq ptr %type, %list
  %is_tuple = icmp eq ptr %type, %tuple
  %is_sequence = or i1 %is_list, %is_tuple
  br i1 %is_sequence, label %count, label %decline
count:
  %length = call i64 @PySequence_Size(ptr %inputs)
  %is_complete = icmp eq i64 %length, %taken
  br i1 %is_complete, label %gather, label %decline
gather:
  %total = add i64 %taken, %given
  %arrays = call ptr @PyTuple_New(i64 %total)
  %slots = getelementptr i8, ptr %arrays, i64 $items
  %first = getelementptr %wanted, ptr %wanted, i32 1
  %lacks.arrays = icmp eq ptr %arrays, null
  br i1 %lacks.arrays, label %release, label %each_input
each_input:
  %i = phi i64 [0, %gather], [%i.next, %check]
  %input = phi ptr [%first, %gather], [%input.next, %check]
  %more.inputs = icmp ult i64 %i, %taken
  br i1 %more.inputs, label %take, label %prepare
take:
  %array = call ptr @PySequence_GetItem(ptr %inputs, i64 %i)
  %array.at = getelementptr ptr, ptr %slots, i64 %i
  store ptr %array, ptr %array.at
  %lacks.array = icmp eq ptr %array, null
  br i1 %lacks.array, label %release, label %check
check:
  %i.next = add i64 %i, 1
  %input.next = call ptr @match(ptr %array, ptr %ndarray, ptr %input)
  %differs = icmp eq ptr %input.next, null
  br i1 %differs, label %drop, label %each_input
prepare:
  %results = call ptr @PyList_New(i64 %given)
  %makers = getelementptr ptr, ptr %own, i64 2
  %result.slots = getelementptr ptr, ptr %slots, i64 %taken
  %lacks.results = icmp eq ptr %results, null
  br i1 %lacks.results, label %release, label %each_result
each_result:
  %j = phi i64 [0, %prepare], [%j.next, %keep]
  %more.results = icmp ult i64 %j, %given
  br i1 %more.results, label %make, label %run
make:
  %maker.at = getelementptr ptr, ptr %makers, i64 %j
  %maker = load ptr, ptr %maker.at
  %result = call ptr @PyObject_CallNoArgs(ptr %maker)
  %lacks.result = icmp eq ptr %result, null
  br i1 %lacks.result, label %raise, label %keep
keep:
  %result.at = getelementptr ptr, ptr %result.slots, i64 %j
  store ptr %result, ptr %result.at
  call void @Py_IncRef(ptr %result)
  call i32 @PyList_SetItem(ptr %results, i64 %j, ptr %result)
  %j.next = add i64 %j, 1
  br label %each_result
run:
  %done = call $convention ptr @call(ptr %record, ptr %arrays)
  call void @Py_DecRef(ptr %done)
  %raised = icmp eq ptr %done, null
  br i1 %raised, label %raise, label %release
raise:
  call void @Py_DecRef(ptr %results)
  br label %release
release:
  %answer = phi ptr [null, %gather], [null, %take], [null, %prepare], [null, %raise], [%results, %run]
  call void @Py_DecRef(ptr %arrays)
  ret ptr %answer
drop:
  call void @Py_DecRef(ptr %arrays)
  br label %decline
decline:
  call void @Py_IncRef(ptr %none)
  ret ptr %none
}
