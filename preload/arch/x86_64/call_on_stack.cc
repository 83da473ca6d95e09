#include "preload/arch/arch.h"

asm(R"(
    .text
    .globl memcreep_call_on_stack
    .hidden memcreep_call_on_stack
    .type memcreep_call_on_stack, @function
memcreep_call_on_stack:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size memcreep_call_on_stack, . - memcreep_call_on_stack
)");
