# The source of the bytes in first-programs.nix, with a section for each program.
# Each starts with argc, then argv, on the stack.
	.intel_syntax noprefix

	.set SYS_write, 1
	.set SYS_open, 2
	.set SYS_pread, 17
	.set SYS_sendfile, 40
	.set SYS_exit, 60

	.macro call_kernel number
	push \number
	pop rax
	syscall
	.endm

	.macro pop_first_argument register
	pop rax
	pop rax
	pop \register
	.endm

# copy-deb-data DEB OUT: copies a package's last member, its data.tar.xz.
	.section copy_deb_data, "ax"
	pop_first_argument rdi
	xor esi, esi			# O_RDONLY
	call_kernel SYS_open
	mov ebx, eax

	pop rdi
	mov esi, 0x41			# O_WRONLY | O_CREAT
	mov edx, 0644
	call_kernel SYS_open
	mov ebp, eax

	mov edi, ebx			# control.tar.xz's size is 10 characters at offset 120
	mov rsi, rsp
	push 10
	pop rdx
	push 120
	pop r10
	call_kernel SYS_pread

	xor ecx, ecx
next_digit:
	xor eax, eax
	lodsb
	sub al, '0'
	jb copy
	imul ecx, ecx, 10
	add ecx, eax
	jmp next_digit

copy:
	add ecx, 192			# all of the headers
	push rcx
	mov edi, ebp
	mov esi, ebx
	mov rdx, rsp
	mov r10d, 0x7ffff000		# the most that one call sends
	call_kernel SYS_sendfile

	xor edi, edi
	test rax, rax
	setle dil
	call_kernel SYS_exit

# fail MESSAGE: prints the message and exits with 1.
	.section fail, "ax"
	pop_first_argument rsi
	xor edx, edx
next_byte:
	cmp byte ptr [rsi + rdx], 0
	je print
	inc edx
	jmp next_byte

print:
	push 2
	pop rdi
	call_kernel SYS_write
	push 1
	pop rdi
	call_kernel SYS_exit
