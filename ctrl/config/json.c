/* As JSON: a configuration, and the reference of algorithms, keys and limits. */
#include "ctrl/config/sections.h"

static json_t *mapping_to_json(const struct value *mapping, bool with_keys);

static json_t *value_to_json(const struct value *value, bool with_keys)
{
	const struct key *key = value->key;

	if (!key->section)
		return key->write(value);
	json_t *all = !key->count.size ? NULL : key->named ? json_object() : json_array();

	for (uint32_t i = 0; i < value_count(value); i++) {
		struct value item = value_item(value, i);
		json_t *one = mapping_to_json(&item, with_keys);

		if (!key->count.size)
			return one;
		if (key->named)
			json_object_set_new(all, *(const char *const *)item.field, one);
		else
			json_array_append_new(all, one);
	}
	return all;
}

static json_t *mapping_to_json(const struct value *mapping, bool with_keys)
{
	json_t *object = json_object();

	for (const struct key *key = mapping->key->section->keys; key->name; key++) {
		struct value value = value_member(mapping, key);

		if (value_is_set(&value) && (with_keys || !key->secret))
			json_object_set_new(object, key->name, value_to_json(&value, with_keys));
	}
	return object;
}

json_t *config_to_json(const struct config *config, bool with_keys)
{
	const struct key top = {.section = &gateway_section};
	json_t *object =
		mapping_to_json(&(struct value){&top, config, .config = config}, with_keys);
	json_t *included = config->included_count ? json_array() : NULL;

	/* For tools, which must not write over them. The parser skips such a key. */
	for (uint32_t i = 0; i < config->included_count; i++)
		json_array_append_new(included, json_string(config->included[i].path));
	json_object_set_new(object, "x-included", included);
	if (config->linux_ports)
		json_object_set_new(object, "ports", json_string("linux"));
	return object;
}

json_t *config_settings_to_json(const struct config *config)
{
	struct config bare = *config;

	bare.tunnel_count = bare.policy_count = bare.included_count = 0;
	return config_to_json(&bare, false);
}

json_t *config_item_to_json(const struct config *config, const char *list, uint32_t index)
{
	const struct value top = {.field = config, .config = config};
	const struct key *key = gateway_section.keys;

	while (strcmp(key->name, list) != 0)
		key++;
	struct value all = value_member(&top, key), item = value_item(&all, index);

	return mapping_to_json(&item, false);
}

/* What an editor may expect there. Any other key takes a value or a list, for its reader to judge.
 */
static const char *type_of(const struct key *key)
{
	if (key->section)
		return key->named ? "names" : key->count.size ? "list" : "mapping";
	return key->read == read_flag ? "flag" : NULL;
}

static json_t *key_to_json(const struct key *key)
{
	json_t *object = json_pack("{ss ss sb ss* ss* ss* sb}", "name", key->name, "help",
				   key->help, "required", key->required, "default", key->fallback,
				   "section", key->section ? key->section->name : NULL, "type",
				   type_of(key), "shorthand", key->shorthand);

	if (key->max) {
		json_object_set_new(object, "min", number_to_json(key->min));
		json_object_set_new(object, "max", number_to_json(key->max));
	}
	if (key->words) {
		json_t *words = json_array();

		for (const char *const *word = key->words; *word; word++)
			json_array_append_new(words, json_string(*word));
		json_object_set_new(object, "choices", words);
	}
	return object;
}

static json_t *add_section(json_t *sections, const struct section *section)
{
	if (json_object_get(sections, section->name))
		return sections;
	json_t *keys = json_array();

	json_object_set_new(sections, section->name, keys);
	for (const struct key *key = section->keys; key->name; key++) {
		json_array_append_new(keys, key_to_json(key));
		if (key->section)
			add_section(sections, key->section);
	}
	return sections;
}

static json_t *ciphers_to_json(void)
{
	json_t *list = json_array();

	for (size_t i = 0; i < cipher_algorithm_count; i++) {
		const struct cipher_algorithm *row = &cipher_algorithms[i];

		json_array_append_new(
			list,
			json_pack("{ss si si si si si si sb ss* ss* ss*}", "keyword", row->keyword,
				  "ike_id", row->ike_id, "key_length", row->key_length,
				  "salt_length", row->salt_length, "iv_length", row->iv_length,
				  "block_length", row->block_length, "icv_length", row->icv_length,
				  "legacy", row->legacy, "aliases", row->aliases, "linux_name",
				  row->linux_name, "wireshark_name", row->wireshark_name));
	}
	return list;
}

static json_t *integrities_to_json(void)
{
	json_t *list = json_array();

	for (size_t i = 0; i < integrity_algorithm_count; i++) {
		const struct integrity_algorithm *row = &integrity_algorithms[i];

		json_array_append_new(list, json_pack("{ss si si si si sb ss* ss* ss*}", "keyword",
						      row->keyword, "ike_id", row->ike_id,
						      "key_length", row->key_length, "iv_length",
						      row->iv_length, "icv_length", row->icv_length,
						      "legacy", row->legacy, "aliases",
						      row->aliases, "linux_name", row->linux_name,
						      "wireshark_name", row->wireshark_name));
	}
	return list;
}

json_t *config_reference_json(void)
{
	json_t *limits = json_pack("{si si si si si si si si si si}", "file_bytes", CONFIG_FILE_MAX,
				   "included_files", CONFIG_INCLUDES_MAX, "nesting",
				   CONFIG_NESTING_MAX, "values", CONFIG_VALUES_MAX, "ports",
				   CONFIG_PORTS_MAX, "tunnels", CONFIG_TUNNELS_MAX, "policies",
				   CONFIG_POLICIES_MAX, "routes", CONFIG_ROUTES_MAX, "selectors",
				   CONFIG_SELECTORS_MAX, "name_bytes", CONFIG_NAME_MAX);

	return json_pack("{si so so so so}", "version", 1, "ciphers", ciphers_to_json(),
			 "integrities", integrities_to_json(), "sections",
			 add_section(json_object(), &gateway_section), "limits", limits);
}
