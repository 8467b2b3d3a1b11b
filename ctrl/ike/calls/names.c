#include "ctrl/ike/calls/names.h"

#include <netdb.h>

#define CHECK_PERIOD (10 * MILLISECOND)

/* It may outlive its connection, since glibc cannot stop a lookup that it has begun. */
struct name_lookup {
	struct connection *connection; /* NULL once it is cancelled */
	name_callback *callback;
	struct event *timer;
	bool begun;
	struct gaicb request;
	struct addrinfo hints;
	char name[];
};

static void destroy(struct name_lookup *lookup)
{
	if (lookup->request.ar_result)
		freeaddrinfo(lookup->request.ar_result);
	event_free(lookup->timer);
	free(lookup);
}

static struct ip_address address_of(const struct addrinfo *item)
{
	if (item->ai_family == AF_INET)
		return (struct ip_address){
			ip_bits_load((void *)&((struct sockaddr_in *)item->ai_addr)->sin_addr, 4),
			4};
	return (struct ip_address){
		ip_bits_load((void *)&((struct sockaddr_in6 *)item->ai_addr)->sin6_addr, 6), 6};
}

/* A name with several addresses keeps the one in use, in whatever order they come. */
static void finish(struct name_lookup *lookup)
{
	struct connection *connection = lookup->connection;
	name_callback *callback = lookup->callback;
	struct ip_address chosen = {};

	for (const struct addrinfo *item = lookup->request.ar_result; item; item = item->ai_next) {
		struct ip_address address = address_of(item);

		if (!chosen.version ||
		    (connection && ip_address_equal(&address, &connection->resolved)))
			chosen = address;
	}
	destroy(lookup);
	if (!connection)
		return;
	connection->lookup = NULL;
	callback(connection, chosen.version ? &chosen : NULL);
}

static void step(TIMER_PARAMETERS, void *argument)
{
	struct name_lookup *lookup = argument;

	if (!lookup->begun)
		lookup->begun =
			!getaddrinfo_a(GAI_NOWAIT, &(struct gaicb *){&lookup->request}, 1, NULL);
	if (lookup->begun && gai_error(&lookup->request) == EAI_INPROGRESS)
		timer_set(lookup->timer, CHECK_PERIOD);
	else
		finish(lookup);
}

void name_look_up(struct connection *connection, uint64_t delay, name_callback *callback)
{
	const struct config_tunnel *config = connection_config(connection);

	if (connection->lookup)
		return;
	struct name_lookup *lookup =
		must(calloc(1, sizeof(*lookup) + strlen(config->remote_name) + 1));

	*lookup = (struct name_lookup){connection, callback};
	lookup->timer = must(evtimer_new(connection->ike->gateway->events, step, lookup));
	memcpy(lookup->name, config->remote_name, strlen(config->remote_name));
	lookup->hints.ai_family = config->local.version == 6 ? AF_INET6 : AF_INET;
	lookup->hints.ai_socktype = SOCK_DGRAM;
	lookup->request = (struct gaicb){lookup->name, NULL, &lookup->hints};
	connection->lookup = lookup;
	timer_set(lookup->timer, delay);
}

void name_cancel(struct connection *connection)
{
	if (connection->lookup && connection->lookup->begun)
		connection->lookup->connection = NULL;
	else if (connection->lookup)
		destroy(connection->lookup);
	connection->lookup = NULL;
}
