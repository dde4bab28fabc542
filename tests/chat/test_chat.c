/* JSON in this file is written with ' for ". */
#include "base/file.h"
#include "chat/chat.h"
#include "support/unit.h"

#include <stdio.h>

#define HELLO "[{'role': 'user', 'content': 'Hello'}]"
#define WITH_TOOLS "{'messages': " HELLO ", 'tools': [{'function': {'name': 'f'}}]}"
#define WITH_CALL(call) "[{'role': 'assistant', 'content': null, 'tool_calls': [" call "]}]"

static isotile_error err;
static struct chat_template *chat;
static struct chat_prompt prompt;
static const char *folder;

static char *with_double_quotes(const char *text) {
    char *copy = strdup(text);
    require(copy);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

static int release(void **state) {
    (void)state;
    chat_template_destroy(chat);
    chat = NULL;
    chat_prompt_free(&prompt);
    return 0;
}

static int open_empty_model(void **state) {
    static int n_folders;
    char name[32];
    snprintf(name, sizeof name, "model%d", n_folders++);
    folder = scratch_path(name);
    release(state);
    require_ok(folder_create(folder, &err));
    require_ok(chat_template_from_folder(folder, &chat, &err));
    return 0;
}

/* Writes a file of the model and loads the model again. */
static void add_file(const char *name, const char *content) {
    char *path = str_format("%s/%s", folder, name), *text = with_double_quotes(content);
    require_ok(file_write_atomic(path, text, strlen(text), &err));
    free(path);
    free(text);
    release(NULL);
    require_ok(chat_template_from_folder(folder, &chat, &err));
}

static isotile_status render_at(const char *date, const char *source, const char *request_text) {
    char *text = with_double_quotes(request_text);
    json_t *request;
    require_ok(json_parse(text, strlen(text), "the request", &request, &err));
    json_t *before = json_deep_copy(request);
    chat_prompt_free(&prompt);
    isotile_status status = chat_render(chat, request, source, date, 0, &prompt, &err);
    require(json_equal(request, before));
    json_decref(before);
    json_decref(request);
    free(text);
    return status;
}

static isotile_status render(const char *source, const char *request) {
    return render_at(NULL, source, request);
}

static void require_prompt(const char *source, const char *request, const char *expected) {
    require_ok(render(source, request));
    assert_string_equal(prompt.text.data, expected);
}

/* ---- Finding the template ---- */

TEST(no_template_is_an_error_with_a_way_out) {
    require(!chat_template_exists(chat));
    require_error(render(NULL, HELLO), ISOTILE_ERR_TEMPLATE, "no chat template; give one with");
    require_prompt("{{ messages[0].content }}", HELLO, "Hello");
}

TEST(later_places_take_precedence) {
    add_file("chat_template.json", "{'chat_template': 'legacy'}");
    require(chat_template_exists(chat));
    require_prompt(NULL, HELLO, "legacy");
    add_file("tokenizer_config.json", "{'chat_template': 'config'}");
    require_prompt(NULL, HELLO, "config");
    add_file("chat_template.jinja", "\xef\xbb\xbf"
                                    "file\r\n");
    require_prompt(NULL, WITH_TOOLS, "file");
    require_prompt("given", HELLO, "given");
}

TEST(tools_choose_the_tool_use_template) {
    add_file("tokenizer_config.json", "{'chat_template': [{'name': 'tool_use', 'template': 'T'}]}");
    require_error(render(NULL, HELLO), ISOTILE_ERR_TEMPLATE, "no default chat template");
    add_file("tokenizer_config.json", "{'chat_template': [{'name': 'tool_use', 'template': 'T'},"
                                      "{'name': 'default', 'template': 'D'}]}");
    require_prompt(NULL, HELLO, "D");
    require_prompt(NULL, WITH_TOOLS, "T");
    char *additional = str_format("%s/additional_chat_templates", folder);
    require_ok(folder_create(additional, &err));
    free(additional);
    add_file("chat_template.jinja", "d");
    add_file("additional_chat_templates/tool_use.jinja", "t");
    require_prompt(NULL, HELLO, "d");
    require_prompt(NULL, WITH_TOOLS, "t");
}

TEST(a_broken_template_loads_and_fails_to_render) {
    static const char *const cases[][3] = {
        {"chat_template.json", "{'chat_template", "chat_template.json is not valid JSON"},
        {"tokenizer_config.json", "{'chat_template': [1]}", "must be a string or a list"},
        {"chat_template.jinja", "\xff", "chat_template.jinja"},
        {"chat_template.jinja", "\n{% if %}", "chat template: line 2: expected an expression"},
        {"chat_template.jinja", "{{ raise_exception('No system role') }}", "No system role"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        add_file(cases[i][0], cases[i][1]);
        require(chat_template_exists(chat));
        require_error(render(NULL, HELLO), ISOTILE_ERR_TEMPLATE, cases[i][2]);
        require_prompt("given", HELLO, "given");
    }
}

TEST(special_tokens_come_from_the_best_file) {
    static const char source[] = "{{ bos_token }},{{ eos_token }},{{ image_token }}";
    add_file("tokenizer.json", "{'added_tokens': [{'id': 2, 'content': '<added>'}],"
                               "'model': {'vocab': {'a': 0, '<plain>': 1}}}");
    add_file("config.json", "{'bos_token_id': 1, 'eos_token_id': [2, 0]}");
    require_prompt(source, HELLO, "<plain>,<added>,");
    add_file("tokenizer_config.json",
             "{'bos_token': null, 'eos_token': {'content': '<e>'}, 'add_bos_token': true,"
             "'extra_special_tokens': {'image_token': '<i>'}}");
    require_prompt(source, HELLO, ",<e>,<i>");
    add_file("special_tokens_map.json", "{'bos_token': '<B>', 'eos_token': {'content': '<E>'}}");
    require_prompt(source, HELLO, "<B>,<E>,<i>");
    add_file("tokenizer_config.json", "{'eos_token': '<e>', 'added_tokens_decoder': {}}");
    require_prompt(source, HELLO, ",<e>,");
}

static struct digest digest_with_config(const char *config) {
    struct hasher hasher;
    add_file("tokenizer_config.json", config);
    hasher_init(&hasher);
    chat_template_hash(chat, &hasher);
    return hasher_finish(&hasher);
}

TEST(hash_covers_template_and_tokens) {
    struct digest digests[] = {
        digest_with_config("{'chat_template': 'a', 'bos_token': 'b'}"),
        digest_with_config("{'chat_template': 'a', 'bos_token': 'b', 'unrelated': 1}"),
        digest_with_config("{'chat_template': 'x', 'bos_token': 'b'}"),
        digest_with_config("{'chat_template': 'a', 'bos_token': 'x'}"),
    };
    assert_memory_equal(&digests[0], &digests[1], sizeof *digests);
    assert_memory_not_equal(&digests[0], &digests[2], sizeof *digests);
    assert_memory_not_equal(&digests[0], &digests[3], sizeof *digests);
}

/* ---- Requests ---- */

TEST(only_standard_roles_and_special_tokens_are_template_text) {
    static const char expected[] = "........dddddddd......ddd..dddd....";
    add_file("tokenizer_config.json", "{'eos_token': '</s>'}");
    require_prompt("{% for m in messages %}{{ '<|' + m.role + '|>' + m.content + eos_token }}"
                   "{% endfor %}",
                   "[{'role': 'user', 'content': 'log </s>'}, {'role': 'end', 'content': 'user'}]",
                   "<|user|>log </s></s><|end|>user</s>");
    assert_int_equal(prompt.is_data.size, strlen(expected));
    for (size_t i = 0; i < prompt.is_data.size; i++)
        assert_int_equal(prompt.is_data.data[i] != 0, expected[i] == 'd');
}

TEST(variables_are_those_that_transformers_passes) {
    static const char source[] =
        "{{ add_generation_prompt }} {{ tools }} {{ documents }} {{ think is defined }}";
    require_prompt(source, HELLO, "True None None False");
    require_prompt(source, "{'messages': " HELLO ", 'tools': null, 'think': 1}",
                   "True None None False");
    require_prompt(source,
                   "{'messages': " HELLO ", 'add_generation_prompt': false, 'tools': [],"
                   "'chat_template_kwargs': {'think': false, 'documents': [{}]}}",
                   "False [] [{}] True");
}

TEST(null_content_and_string_arguments_are_normalised) {
    static const char source[] = "{{ messages[0] }}";
    static const char expected[] = "{'role': 'assistant', 'tool_calls': [{'function': {'name': "
                                   "'f', 'arguments': {'port': 'Brest'}}}], 'content': ''}";
    require_prompt(
        source, WITH_CALL("{'function': {'name': 'f', 'arguments': '{\\'port\\':\\'Brest\\'}'}}"),
        expected);
    require_prompt(source, WITH_CALL("{'function': {'name': 'f', 'arguments': {'port': 'Brest'}}}"),
                   expected);
    require_prompt("{{ messages[0].tool_calls }}", WITH_CALL("{'name': 'f', 'arguments': ''}"),
                   "[{'name': 'f', 'arguments': {}}]");
    require_prompt(source,
                   "[{'role': 'assistant', 'content': 'a', 'tool_calls': [], 'name': null}]",
                   "{'role': 'assistant', 'content': 'a'}");
}

TEST(text_parts_are_joined_in_order) {
    require_prompt("{{ messages | map(attribute='content') | list }}",
                   "[{'role': 'system', 'content': [{'type': 'text', 'text': 'a\\u0000'}]},"
                   "{'role': 'user', 'content': [{'type': 'text', 'text': 'b'},"
                   "{'type': 'text', 'text': 'c'}]}, {'role': 'tool', 'content': []}]",
                   "['a\\x00', 'b\\nc', '']");
}

TEST(images_are_refused) {
    require_error(render("", "[{'role': 'user', 'content': [{'type': 'text', 'text': 'a'},"
                             "{'type': 'image_url', 'image_url': {'url': 'x'}}]}]"),
                  ISOTILE_ERR_UNSUPPORTED, "messages[0].content[1] has the type 'image_url'");
}

TEST(a_wrong_shape_is_named_by_its_path) {
    static const char *const cases[][2] = {
        {"'Hello'", "a chat request must be an object with messages"},
        {"{}", "messages must be an array, but is missing"},
        {"[]", "messages is empty"},
        {"['Hello']", "messages[0] must be an object, but is a string"},
        {"[{'content': 'a'}]", "messages[0].role must be a string, but is missing"},
        {"[{'role': '', 'content': 'a'}]", "messages[0].role is empty"},
        {"[{'role': 'user', 'text': 'a'}]", "messages[0].content must be a string or an array"},
        {"[{'role': 'user', 'content': 1}]", "but is a number"},
        {"[{'role': 'user', 'content': [1]}]", "messages[0].content[0] must be an object"},
        {"[{'role': 'user', 'content': [{}]}]", "content[0].type must be a string"},
        {"[{'role': 'user', 'content': [{'type': 'text'}]}]", "content[0].text must be a string"},
        {"[{'role': 'tool', 'tool_call_id': 1}]", "messages[0].tool_call_id must be a string"},
        {"[{'role': 'assistant', 'tool_calls': {}}]", "messages[0].tool_calls must be an array"},
        {WITH_CALL("1"), "messages[0].tool_calls[0] must be an object"},
        {WITH_CALL("{}"), "tool_calls[0].function.name must be a string"},
        {WITH_CALL("{'function': 'f'}"), "tool_calls[0].function must be an object"},
        {WITH_CALL("{'id': 1, 'name': 'f'}"), "tool_calls[0].id must be a string"},
        {WITH_CALL("{'function': {'name': 'f', 'arguments': '{'}}"),
         "messages[0].tool_calls[0].function.arguments is not valid JSON"},
        {WITH_CALL("{'function': {'name': 'f', 'arguments': '[]'}}"), "must be a JSON object"},
        {"{'messages': " HELLO ", 'tools': {}}", "tools must be an array"},
        {"{'messages': " HELLO ", 'tools': [{'type': 'function'}]}", "tools[0].function.name"},
        {"{'messages': " HELLO ", 'documents': ['a']}", "documents[0] must be an object"},
        {"{'messages': " HELLO ", 'add_generation_prompt': 1}", "must be true or false"},
        {"{'messages': " HELLO ", 'chat_template_kwargs': []}", "must be an object"},
        {"{'chat_template_kwargs': {'messages': []}}", "cannot hold messages"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        require_error(render("", cases[i][0]), ISOTILE_ERR_INVALID, cases[i][1]);
}

/* ---- The date ---- */

#define PRINT_DATE "{{ strftime_now('%a %d %b %Y %H:%M:%S') }}"

TEST(date_is_the_option_else_the_environment_else_the_clock) {
    setenv("ISOTILE_DATE", "2024-02-29", 1);
    require_prompt(PRINT_DATE, HELLO, "Thu 29 Feb 2024 00:00:00");
    require_ok(render_at("1999-12-31T23:59", PRINT_DATE, HELLO));
    assert_string_equal(prompt.text.data, "Fri 31 Dec 1999 23:59:00");
    setenv("ISOTILE_DATE", "today", 1);
    require_error(render("", HELLO), ISOTILE_ERR_INVALID, "ISOTILE_DATE 'today'");
    unsetenv("ISOTILE_DATE");
    require_prompt("{{ strftime_now('%Y') | int > 2024 }}", HELLO, "True");
}

TEST(impossible_dates_are_refused) {
    static const char *const dates[] = {
        "",           "2023-02-29",       "2024-13-01",       "2024-1-1",           "0000-01-01",
        "2024/01/01", "2024-01-01T24:00", "2024-01-01 10:00", "2024-01-01T10:00:60"};
    for (size_t i = 0; i < COUNT_OF(dates); i++)
        require_error(render_at(dates[i], "", HELLO), ISOTILE_ERR_INVALID, "YYYY-MM-DD");
}

#define ON_EMPTY_MODEL(test) cmocka_unit_test_setup_teardown(test, open_empty_model, release)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_EMPTY_MODEL(no_template_is_an_error_with_a_way_out),
        ON_EMPTY_MODEL(later_places_take_precedence),
        ON_EMPTY_MODEL(tools_choose_the_tool_use_template),
        ON_EMPTY_MODEL(a_broken_template_loads_and_fails_to_render),
        ON_EMPTY_MODEL(special_tokens_come_from_the_best_file),
        ON_EMPTY_MODEL(hash_covers_template_and_tokens),
        ON_EMPTY_MODEL(only_standard_roles_and_special_tokens_are_template_text),
        ON_EMPTY_MODEL(variables_are_those_that_transformers_passes),
        ON_EMPTY_MODEL(null_content_and_string_arguments_are_normalised),
        ON_EMPTY_MODEL(text_parts_are_joined_in_order),
        ON_EMPTY_MODEL(images_are_refused),
        ON_EMPTY_MODEL(a_wrong_shape_is_named_by_its_path),
        ON_EMPTY_MODEL(date_is_the_option_else_the_environment_else_the_clock),
        ON_EMPTY_MODEL(impossible_dates_are_refused),
    };
    unsetenv("ISOTILE_DATE");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
