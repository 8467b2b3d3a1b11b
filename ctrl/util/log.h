/* The daemon's log: whole lines on stderr, from any thread. Never pass it a key. */
#pragma once

#include <stdbool.h>

#include "ctrl/util/error.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

PRINTF_LIKE(1) void log_info(const char *format, ...);
#define log_warning(...) log_info("warning: " __VA_ARGS__)

/* Writes the cause to error and returns false, for "return fail(error, ...)". */
PRINTF_LIKE(2) bool fail(char error[CONFIG_ERROR_MAX], const char *format, ...);

/* For an allocation in the middle of a change that cannot be undone: aborts on NULL. */
__attribute__((returns_nonnull)) void *must(void *allocation);
