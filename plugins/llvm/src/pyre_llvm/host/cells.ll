; The growth of cells. cells.py has its other side.

%cells = type {
  ptr, i64,                            ; 0 grow and 1 threads, which compiled programs rely on
  i64, i64                             ; 2 the bytes that they may still take, 3 those that one could not get
}
%cell = type { ptr, i64 }              ; 0 address, 1 bytes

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
  %pages = extractvalue %cell %old, 0
  call void @os.unmap(ptr %pages, i64 %held)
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
  %new = call ptr @os.map(i64 %size, i1 %huge)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %fail, label %keep
keep:
  %size.at = getelementptr %cell, ptr %cell, i32 0, i32 1
  %after = sub i64 %room, %size
  store ptr %new, ptr %cell
  store i64 %size, ptr %size.at
  store i64 %after, ptr %room.at
  ret i64 0
fail:
  %wanted.at = getelementptr %cells, ptr %cells, i32 0, i32 3
  store i64 %wanted, ptr %wanted.at
  ret i64 1
}
