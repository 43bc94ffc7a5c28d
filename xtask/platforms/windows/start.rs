//! What a Rust program or DLL takes from the static part of Microsoft's C runtime.

#![no_std]

core::arch::global_asm!(
    // The linker sorts sections by what follows the `$`, so these enclose the thread-local data and its callbacks.
    r#".section .tls,"dw""#,
    "tls_start: .byte 0",
    r#".section .tls$ZZZ,"dw""#,
    "tls_end: .byte 0",
    r#".section .CRT$XLA,"dr""#,
    ".p2align 3",
    "tls_callbacks: .quad 0",
    r#".section .CRT$XLZ,"dr""#,
    ".p2align 3",
    ".quad 0",
    ".data",
    ".p2align 3",
    r#".globl _tls_index, _tls_used, _fltused, "??_7type_info@@6B@", mainCRTStartup, _DllMainCRTStartup"#,
    "_tls_index: .long 0",
    "_fltused: .long 0",
    // Panics name this table of C++, but never call through it.
    r#""??_7type_info@@6B@": .quad 0"#,
    "_tls_used: .quad tls_start, tls_end, _tls_index, tls_callbacks + 8, 0",
    ".text",
    "_DllMainCRTStartup:",
    "mov eax, 1",
    "ret",
    // A section of its own, which a DLL drops. Rust asks Windows for the arguments, so `main` is given none.
    r#".section .text,"xr",one_only,mainCRTStartup"#,
    ".weak main",
    "mainCRTStartup:",
    "sub rsp, 40",
    "xor ecx, ecx",
    "xor edx, edx",
    "call main",
    "mov ecx, eax",
    "call exit",
);
