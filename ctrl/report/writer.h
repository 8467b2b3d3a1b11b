/* Writes Prometheus's text format. For the files of ctrl/report/ only. */
#pragma once

#include <event2/buffer.h>
#include <inttypes.h>

#include "ctrl/gateway/gateway.h"

/* A metric's lines must stand together, so each is written whole before the next begins. */
struct writer {
	struct evbuffer *page;
	const struct gateway *gateway;
	const char *name;
};

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline void begin(struct writer *writer, const char *name, const char *type,
			 const char *help)
{
	writer->name = name;
	evbuffer_add_printf(writer->page, "# HELP esplane_%s %s\n# TYPE esplane_%s %s\n", name,
			    help, name, type);
}

static inline void write_escaped(struct evbuffer *page, const char *text)
{
	for (;;) {
		size_t plain = strcspn(text, "\\\"\n");

		evbuffer_add(page, text, plain);
		if (!text[plain])
			return;
		evbuffer_add_printf(page, "\\%c", text[plain] == '\n' ? 'n' : text[plain]);
		text += plain + 1;
	}
}

/* labels holds names and values in turn, or is NULL. */
static inline void write_series(struct writer *writer, const char *suffix,
				const char *const *labels)
{
	evbuffer_add_printf(writer->page, "esplane_%s%s", writer->name, suffix);
	for (unsigned i = 0; labels && labels[i]; i += 2) {
		evbuffer_add_printf(writer->page, "%c%s=\"", i ? ',' : '{', labels[i]);
		write_escaped(writer->page, labels[i + 1]);
		evbuffer_add(writer->page, "\"", 1);
	}
	evbuffer_add(writer->page, "}", labels != NULL);
}

static inline void write_count(struct writer *writer, const char *suffix, const char *const *labels,
			       uint64_t count)
{
	write_series(writer, suffix, labels);
	evbuffer_add_printf(writer->page, " %" PRIu64 "\n", count);
}

static inline void write_real(struct writer *writer, const char *suffix, const char *const *labels,
			      double value)
{
	write_series(writer, suffix, labels);
	evbuffer_add_printf(writer->page, " %.16g\n", value);
}

static inline void sample(struct writer *writer, const char *const *labels, uint64_t count)
{
	write_count(writer, "", labels, count);
}
