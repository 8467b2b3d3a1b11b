#include "ctrl/report/trace_record.h"

#include "ctrl/report/describe.h"
#include "ctrl/report/values.h"

static json_t *port_json(const struct gateway *gateway, unsigned index)
{
	return text_json(index < gateway->port_count ? gateway->ports[index]->name : NULL);
}

static json_t *frame_json(const struct trace_record *record, enum trace_form form)
{
	static const char digits[] = "0123456789abcdef";
	char hex[2 * TRACE_BYTES];

	for (uint32_t i = 0; i < record->captured[form]; i++) {
		hex[2 * i] = digits[record->frames[form][i] >> 4];
		hex[2 * i + 1] = digits[record->frames[form][i] & 15];
	}
	return json_stringn_nocheck(hex, 2 * record->captured[form]);
}

static json_t *rule_json(const struct gateway *gateway, const struct trace_record *record)
{
	struct config_place place = config_place(gateway->config, record->rule_line);

	if (!record->has_rule)
		return json_null();
	return json_pack("{ss so so*}", "action", config_action_name(record->action), "line",
			 place.line ? json_integer(place.line) : json_null(), "file",
			 place.path == gateway->config->path ? NULL : text_json(place.path));
}

bool trace_record_has(const struct trace_record *record, enum trace_form form)
{
	bool left = record->outcome != TRACE_DROPPED;

	if (form == TRACE_DECRYPTED && left && !record->has_rule)
		return false;
	return record->lengths[form] && (form != TRACE_LEFT || left);
}

json_t *trace_record_json(const struct gateway *gateway, const struct trace_record *record,
			  int64_t epoch_offset, bool with_frames)
{
	static const char *const frames[] = {"frame", "decrypted_frame", "out_frame"};
	static const char *const lengths[] = {"length", "decrypted_length", "out_length"};
	static const char *const verdicts[] = {
		[TRACE_SENT] = "sent", [TRACE_TO_HOST] = "host", [TRACE_DROPPED] = "dropped"};
	json_t *object = json_pack(
		"{sI so sb so so so so so so ss so ss? sf}", "time_ns",
		(json_int_t)record->arrival + epoch_offset, "in_port",
		port_json(gateway, record->in_port), "from_host", record->from_host, "flow",
		flow_json(&record->flow, record->direction), "policy", rule_json(gateway, record),
		"from_tunnel", tunnel_name_json(gateway, record->from_tunnel), "tunnel",
		tunnel_name_json(gateway, record->tunnel), "spi",
		record->spi ? spi_json(record->spi) : json_null(), "sequence",
		record->spi ? count_json(record->sequence) : json_null(), "verdict",
		verdicts[record->outcome], "out_port",
		record->outcome == TRACE_SENT ? port_json(gateway, record->out_port) : json_null(),
		"drop",
		record->outcome == TRACE_DROPPED ? drop_descriptions[record->reason].name : NULL,
		"delay_us", (double)(int64_t)(record->end - record->arrival) / MICROSECOND);

	for (enum trace_form form = 0; form < TRACE_FORMS; form++) {
		if (form != TRACE_CAME && !trace_record_has(record, form))
			continue;
		json_object_set_new(object, lengths[form], json_integer(record->lengths[form]));
		if (with_frames)
			json_object_set_new(object, frames[form], frame_json(record, form));
	}
	return object;
}
