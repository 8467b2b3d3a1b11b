#include "ctrl/util/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((format(printf, 2, 0))) static void log_line(const char *prefix, const char *format,
							   va_list arguments)
{
	char line[2 * CONFIG_ERROR_MAX];

	vsnprintf(line, sizeof(line), format, arguments);
	/* A name from a file or a peer must not forge a line or drive the terminal. */
	for (char *c = line; *c; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
	fprintf(stderr, "%s%s\n", prefix, line);
}

void log_info(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line("", format, arguments);
	va_end(arguments);
}

void log_warning(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line("warning: ", format, arguments);
	va_end(arguments);
}

bool fail(char error[CONFIG_ERROR_MAX], const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error, CONFIG_ERROR_MAX, format, arguments);
	va_end(arguments);
	return false;
}

void *must(void *allocation)
{
	if (!allocation) {
		log_info("out of memory");
		abort();
	}
	return allocation;
}
