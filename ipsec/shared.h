/* Fields that one thread writes and others read. On x86 these are plain loads and stores. */
#pragma once

#include <stdint.h>

#define CACHE_ALIGNED __attribute__((aligned(64)))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define COLD __attribute__((cold, noinline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define ASSUME(fact) ((fact) ? (void)0 : __builtin_unreachable())

/* Brings a line into the cache. A CPU may drop a prefetch when many are under way, but not this. */
#define touch(address) ((void)__atomic_load_n((const volatile char *)(address), __ATOMIC_RELAXED))

#define shared_load(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define shared_store(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELAXED)
/* Only for the field's one writer. */
#define shared_add(field, amount) shared_store(field, (field) + (amount))

/* For a pointer to something immutable. */
#define shared_acquire(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define shared_publish(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)
