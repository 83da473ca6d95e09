/* Epoch marks for C and C++ trainers. There is nothing to link: without the shim, a mark does nothing. */
#ifndef MEMCREEP_H
#define MEMCREEP_H

#ifdef __cplusplus
extern "C" {
#endif

/* The shim defines these. Call the functions below instead. */
__attribute__((weak, visibility("default"))) void memcreep_shim_mark_epoch(long long number);
__attribute__((weak, visibility("default"))) void memcreep_shim_mark_phase(const char* name);

/* In an executable that is not position-independent, the linker would turn a plain weak reference into null. */
#if defined(__x86_64__) && !defined(__PIC__)
#define MEMCREEP_FIND_(variable, name) __asm__(".weak " #name "\n\tmovq " #name "@GOTPCREL(%%rip), %0" : "=r"(variable))
#elif defined(__aarch64__) && !defined(__PIC__)
#define MEMCREEP_FIND_(variable, name) \
  __asm__(".weak " #name "\n\tadrp %0, :got:" #name "\n\tldr %0, [%0, :got_lo12:" #name "]" : "=r"(variable))
#else
#define MEMCREEP_FIND_(variable, name) (variable) = (name)
#endif

/* Call at the start of epoch `number`. */
static inline void memcreep_mark_epoch(long long number) {
  void (*mark)(long long);
  MEMCREEP_FIND_(mark, memcreep_shim_mark_epoch);
  if (mark) mark(number);
}

/* Call at the start of a phase, such as "validation", so that a peak is placed in it. "" ends the phase. */
static inline void memcreep_mark_phase(const char* name) {
  void (*mark)(const char*);
  MEMCREEP_FIND_(mark, memcreep_shim_mark_phase);
  if (mark) mark(name);
}

#undef MEMCREEP_FIND_

#ifdef __cplusplus
}
#endif

#endif
