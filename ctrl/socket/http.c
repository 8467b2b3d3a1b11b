/*
 * Serves the metrics over HTTP (RFC 9112), one request to a connection. libevent's server would
 * bound neither its connections nor what each holds.
 */
#include <netinet/in.h>
#include <unistd.h>

#include "ctrl/gateway/service.h"
#include "ctrl/report/metrics.h"
#include "ctrl/socket/server.h"
#include "ctrl/util/log.h"

#define REQUEST_LINE_MAX 2048
#define HEAD(status, headers) "HTTP/1.1 " status "\r\nConnection: close\r\n" headers "\r\n"
#define REFUSAL(status, headers) HEAD(status, headers "Content-Length: 0\r\n")
#define PAGE_TYPE "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"

/* Chunks let a scraper tell a whole page from one that was cut off. */
static bool write_chunk(void *page, struct evbuffer *output)
{
	struct evbuffer *chunk = must(evbuffer_new());
	bool more = metrics_write_slice(page, chunk);

	if (evbuffer_get_length(chunk)) {
		evbuffer_add_printf(output, "%zx\r\n", evbuffer_get_length(chunk));
		evbuffer_add_buffer(output, chunk);
		evbuffer_add(output, "\r\n", 2);
	}
	if (!more)
		evbuffer_add(output, "0\r\n\r\n", 5);
	evbuffer_free(chunk);
	return more;
}

/* Without the query, or the scheme and host that a proxy may put first (RFC 9112 3.2.2). */
static const char *path_of(char *target)
{
	target[strcspn(target, "?")] = '\0';
	return strncasecmp(target, "http://", 7) ? target : strchrnul(target + 7, '/');
}

static void serve(void *gateway, struct client *client, const char *request, size_t length)
{
	char line[REQUEST_LINE_MAX], *rest = line;

	snprintf(line, sizeof(line), "%.*s", (int)length, request ? request : "");
	const char *method = strsep(&rest, " ");
	char *target = strsep(&rest, " ");

	if (!rest || strncmp(rest, "HTTP/1.", 7) != 0)
		client_answer(client, REFUSAL("400 Bad Request", ""), NULL, NULL);
	else if (strcmp(method, "GET") != 0)
		client_answer(client, REFUSAL("405 Method Not Allowed", "Allow: GET\r\n"), NULL,
			      NULL);
	else if (strcmp(path_of(target), "/metrics") != 0)
		client_answer(client, REFUSAL("404 Not Found", ""), NULL, NULL);
	else if (rest[7] == '0')
		client_answer(client, HEAD("200 OK", PAGE_TYPE), metrics_write_slice,
			      metrics_begin(gateway));
	else
		client_answer(client, HEAD("200 OK", PAGE_TYPE "Transfer-Encoding: chunked\r\n"),
			      write_chunk, metrics_begin(gateway));
}

/* Up to the first empty line. */
static size_t request_length(struct evbuffer *input)
{
	ssize_t end = evbuffer_search(input, "\n\r\n", 3, NULL).pos;

	if (end >= 0)
		return end + 3;
	end = evbuffer_search(input, "\n\n", 2, NULL).pos;
	return end >= 0 ? end + 2 : 0;
}

static bool listen_on(int fd, const struct ip_address *address, uint16_t port)
{
	struct sockaddr_in v4 = {AF_INET, htons(port), {address->bits.v4}};
	struct sockaddr_in6 v6 = {AF_INET6, htons(port)};

	memcpy(&v6.sin6_addr, address->bits.bytes, sizeof(v6.sin6_addr));
	return !evutil_make_listen_socket_reuseable(fd) &&
	       !(address->version == 4 ? bind(fd, &v4, sizeof(v4)) : bind(fd, &v6, sizeof(v6))) &&
	       !listen(fd, SOMAXCONN);
}

static bool start(struct gateway *gateway, void **state, char error[CONFIG_ERROR_MAX])
{
	static const struct protocol protocol = {
		.request_length = request_length, .serve = serve, .one_request = true};
	const struct config *config = gateway->config;
	char text[IP_ADDRESS_TEXT_MAX];

	*state = NULL;
	if (!config->metrics_port)
		return true;
	ip_address_format(&config->metrics_address, text);
	int fd = socket(config->metrics_address.version == 4 ? AF_INET : AF_INET6,
			SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || !listen_on(fd, &config->metrics_address, config->metrics_port)) {
		fail(error, "%s: cannot serve metrics on %s port %u: %m", config->path, text,
		     config->metrics_port);
		if (fd >= 0)
			close(fd);
		return false;
	}
	*state = server_create(gateway->events, fd, &protocol, gateway);
	log_info("metrics: %s port %u, at /metrics", text, config->metrics_port);
	return true;
}

static void stop(void *server)
{
	if (server)
		server_destroy(server);
}

const struct service metrics_service = {.live_only = true, .start = start, .stop = stop};
