/* The kernels index registers with loop counters, which only works once the loops are unrolled. */
#pragma once

#ifndef INLINE
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 80")

/*
 * Has the value computed here. Left alone, GCC finishes one lane's chain of dependent instructions
 * before it starts the next lane's, and the CPU cannot see far enough ahead to overlap them.
 */
#define IN_ORDER(value) __asm__ volatile("" : "+v"(value))
/* Likewise, but GCC still knows the value. That saves copies where registers are few. */
#define COMPUTED(value) __asm__ volatile("" : : "v"(value))
#endif
