/*
 * The command "events". Events are numbered and kept for a while, and a client asks for those from
 * a number on. So a slow client costs no memory of its own, and learns how many it has missed.
 */
#include "ctrl/gateway/tunnels.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/socket/control.h"
#include "ctrl/util/timer.h"
#include "dataplane/core/rate_limit.h"

#define EVENTS_KEPT_MAX 262144 /* every tunnel of the largest hub going down and up */
#define EVENTS_KEPT_MIN 256
#define EVENTS_KEPT_TIME (30 * SECOND)
#define EVENTS_AN_ANSWER 256u
#define EVENTS_FORGOTTEN_A_TURN 4096
#define REFUSALS_PER_SECOND 50
#define REFUSALS_BURST 300
#define FOLLOWERS_MAX 128 /* with those that have hung up since they asked */
#define FOLLOWER_WAIT (5 * SECOND)
#define TIDY_PERIOD SECOND

struct entry {
	uint64_t time; /* clock_now() */
	const char *event;
	json_t *details;
	char tunnel[]; /* "" for none */
};

struct follower {
	struct control_client *client;
	uint64_t from, deadline;
};

struct journal {
	const struct gateway *gateway;
	struct event *timer;
	uint64_t start; /* the first number: the time, so that another run's numbers are known */
	uint64_t first, next; /* the numbers of the oldest entry and of the one to come */
	struct rate_limit refusal_limit;
	uint64_t refusals_suppressed;
	unsigned follower_count;
	struct follower followers[FOLLOWERS_MAX];
	struct entry *entries[EVENTS_KEPT_MAX];
};

static void forget_oldest(struct journal *journal)
{
	struct entry *oldest = journal->entries[journal->first++ % EVENTS_KEPT_MAX];

	json_decref(oldest->details);
	free(oldest);
}

static uint64_t unix_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/* RFC 3339. */
static json_t *time_json(uint64_t time)
{
	uint64_t then = unix_time() - (clock_now() - time);
	struct tm parts;
	char text[32];

	strftime(text, sizeof(text), "%FT%T", gmtime_r(&(time_t){then / SECOND}, &parts));
	return json_sprintf("%s.%03uZ", text, (unsigned)(then % SECOND / MILLISECOND));
}

static json_t *entry_json(const struct entry *entry)
{
	json_t *object =
		json_pack("{so ss so*}", "time", time_json(entry->time), "event", entry->event,
			  "tunnel", *entry->tunnel ? text_json(entry->tunnel) : NULL);

	json_object_update(object, entry->details);
	return object;
}

static void answer(const struct journal *journal, struct control_client *client, uint64_t from)
{
	uint64_t first = RTE_MAX(from, journal->first);
	uint64_t end = RTE_MIN(journal->next, first + EVENTS_AN_ANSWER);
	json_t *events = json_array();

	for (uint64_t i = first; i < end; i++)
		json_array_append_new(events, entry_json(journal->entries[i % EVENTS_KEPT_MAX]));
	control_answer(client, json_pack("{si so so so}", "version", RESULT_VERSION, "missed",
					 count_json(first - from), "next", count_json(end),
					 "events", events));
}

/* False if none is due. */
static bool answer_a_follower(struct journal *journal, uint64_t now)
{
	struct follower *followers = journal->followers;

	for (unsigned i = 0; i < journal->follower_count; i++)
		if (followers[i].from < journal->next || now >= followers[i].deadline) {
			answer(journal, followers[i].client, followers[i].from);
			memmove(&followers[i], &followers[i + 1],
				(--journal->follower_count - i) * sizeof(*followers));
			return true;
		}
	return false;
}

static void take_turn(TIMER_PARAMETERS, void *argument)
{
	struct journal *journal = argument;
	uint64_t now = clock_now();
	unsigned left = EVENTS_FORGOTTEN_A_TURN;
	bool answered = answer_a_follower(journal, now);

	for (; left && journal->next - journal->first > EVENTS_KEPT_MIN &&
	       now > journal->entries[journal->first % EVENTS_KEPT_MAX]->time + EVENTS_KEPT_TIME;
	     left--)
		forget_oldest(journal);
	timer_set(journal->timer, answered || !left ? 0 : TIDY_PERIOD);
}

/* Strangers can cause refusals at will. The stages have limited theirs, each reason on its own. */
static bool admits(struct journal *journal, const char *event, json_t *details)
{
	if (strcmp(event, "refusal") != 0 || json_object_get(details, "drop"))
		return true;
	if (!rate_limit_allows(&journal->refusal_limit, REFUSALS_PER_SECOND, REFUSALS_BURST,
			       clock_now())) {
		journal->refusals_suppressed++;
		return false;
	}
	json_object_set_new(details, "suppressed", count_json(journal->refusals_suppressed));
	journal->refusals_suppressed = 0;
	return true;
}

static void keep(void *state, const char *event, const struct gateway_tunnel *tunnel,
		 json_t *details)
{
	struct journal *journal = state;
	const char *name = tunnel ? tunnel->config->name : "";
	size_t size = strlen(name) + 1;

	if (!admits(journal, event, details))
		return;
	struct entry *entry = must(malloc(sizeof(*entry) + size));

	*entry = (struct entry){clock_now(), event, json_incref(details)};
	memcpy(entry->tunnel, name, size);
	if (journal->next - journal->first == EVENTS_KEPT_MAX)
		forget_oldest(journal);
	journal->entries[journal->next++ % EVENTS_KEPT_MAX] = entry;
	if (journal->follower_count)
		timer_set(journal->timer, 0);
}

static void take_refusal(void *state, const struct dataplane_event *event)
{
	const struct gateway *gateway = ((struct journal *)state)->gateway;

	if (event->kind != EVENT_REFUSAL)
		return;
	const struct drop_description *drop = &drop_descriptions[event->reason];

	gateway_emit(gateway, "refusal", gateway_tunnel_by_id(gateway, event->tunnel),
		     json_pack("{ss ss so* so* so so}", "drop", drop->name, "reason", drop->meaning,
			       "spi", event->spi ? spi_json(event->spi) : NULL, "sequence",
			       event->sequence ? count_json(event->sequence) : NULL, "flow",
			       flow_json(&event->flow, event->direction), "suppressed",
			       count_json(event->suppressed)));
}

static void reload_ended(void *state, enum reload_result result,
			 const struct reload_summary *summary, const char *error)
{
	gateway_emit(((struct journal *)state)->gateway, "reload", NULL,
		     result == RELOAD_DONE
			     ? json_pack("{sb si si si}", "done", true, "added", summary->added,
					 "removed", summary->removed, "changed", summary->changed)
			     : json_pack("{sb so}", "done", false, "reason", text_json(error)));
}

static void follow(void *state, const json_t *request, struct control_client *client)
{
	struct journal *journal = state;
	const json_t *given = json_object_get(request, "from");
	uint64_t from = given ? (uint64_t)json_integer_value(given) : journal->next;

	from = from ?: journal->start;
	if (given && !json_is_integer(given))
		control_refuse(client, true, "\"from\" must be 0, or the \"next\" of an answer");
	else if (from < journal->start || from > journal->next)
		control_refuse(client, false, "the gateway has restarted since that event");
	else if (!given || from < journal->next)
		answer(journal, client, from);
	else if (journal->follower_count == FOLLOWERS_MAX)
		control_refuse(client, false, "too many clients wait for events");
	else
		journal->followers[journal->follower_count++] =
			(struct follower){client, from, clock_now() + FOLLOWER_WAIT};
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct journal *journal = *state = must(calloc(1, sizeof(*journal)));

	journal->gateway = gateway;
	journal->start = journal->first = journal->next = unix_time() / MICROSECOND;
	journal->timer = must(evtimer_new(gateway->events, take_turn, journal));
	timer_set(journal->timer, TIDY_PERIOD);
	return true;
}

static void stop(void *state)
{
	struct journal *journal = state;

	while (answer_a_follower(journal, NEVER))
		continue;
	while (journal->first < journal->next)
		forget_oldest(journal);
	event_free(journal->timer);
	free(journal);
}

const struct service events_service = {
	.live_only = true,
	.start = start,
	.event = take_refusal,
	.emitted = keep,
	.reload_ended = reload_ended,
	.commands = (const struct control_command[]){{"events", follow}, {}},
	.stop = stop,
};
