/* The control socket: a Unix stream with one JSON object a line, each way. */
#pragma once

#include "ctrl/gateway/service.h"
#include "ctrl/util/log.h"

struct control;

/* Clients queue from now on. NULL on a fault, such as that a gateway already runs there. */
struct control *control_open(const char *path, char error[CONFIG_ERROR_MAX]);
/* Answers them, with the commands of the gateway's services. */
void control_serve(struct control *control, struct gateway *gateway);
/* After the gateway has been destroyed, whose services may hold clients. Removes the file. */
void control_close(struct control *control);

/* Answers once, now or later. Takes the reference. It is harmless if the client has gone. */
void control_answer(struct control_client *client, json_t *answer);
/* The next item, or NULL at the end. An end before its time sets *fault, in plain words. */
typedef json_t *list_reader(void *cursor, const char **fault);
/*
 * Answers with head and one more key, whose list is made a slice at a time as the client reads.
 * Anything may change between two calls of next, which is given a copy of the cursor.
 */
void control_answer_list(struct control_client *client, json_t *head, const char *key,
			 list_reader *next, const void *cursor, size_t cursor_size);
/* Answers {"error": ...}, with "bad_input": true where the request was at fault. */
PRINTF_LIKE(3)
void control_refuse(struct control_client *client, bool bad_input, const char *format, ...);

/* Reads a whole number from 0 to max, and leaves *value if it is absent. Refuses any other. */
bool control_read_count(struct control_client *client, const json_t *request, const char *key,
			uint32_t max, uint32_t *value);

/* listen.c */

/* A listening, non-blocking socket that only this user can reach, or -1. */
int control_listen(const char *path, char error[CONFIG_ERROR_MAX]);
