/* What a comparison with Jinja2 cannot show: marks, limits, messages and damaged templates. */
#include "jinja/jinja.h"
#include "support/unit.h"

static isotile_error err;
static struct buf text, is_data;

static int release_output(void **state) {
    (void)state;
    buf_free(&text);
    buf_free(&is_data);
    return 0;
}

/* Every variable is data but `own`. */
static isotile_status render_job(struct jinja_job job) {
    json_t *variables =
        json_pack("{s:s, s:s, s:i, s:{s:[s]}}", "own", "<s>", "a", " X<Y ", "n", 7, "d", "K", "V");
    json_t *own_values = json_pack("[O]", json_object_get(variables, "own"));
    job.source_bytes = job.source_bytes ? job.source_bytes : strlen(job.source);
    job.variables = variables;
    job.own_values = own_values;
    release_output(NULL);
    isotile_status status = jinja_render(&job, &text, &is_data, &err);
    json_decref(own_values);
    json_decref(variables);
    return status;
}

static isotile_status render(const char *source) {
    return render_job((struct jinja_job){.source = source});
}

/* `expected` has each run of data between « and ». */
static void require_marked(const char *source, const char *expected) {
    require_ok(render(source));
    assert_int_equal(text.size, is_data.size);
    struct buf marked = {0};
    for (size_t i = 0; i < text.size; i++) {
        buf_puts(&marked, is_data.data[i] && (i == 0 || !is_data.data[i - 1]) ? "«" : "");
        buf_putc(&marked, text.data[i]);
        buf_puts(&marked, is_data.data[i] && !is_data.data[i + 1] ? "»" : "");
    }
    assert_string_equal(marked.data, expected);
    buf_free(&marked);
}

TEST(marks_follow_their_bytes) {
    static const char *const cases[][2] = {
        {"t{{ own }}{{ a }}{{ 'l' }}", "t<s>« X<Y »l"},
        {"{{ own + a ~ own ~ n ~ 1 }}", "<s>« X<Y »<s>«7»1"},
        {"{{ ('lm' + a)[1:4] }} {{ ('l' + a)[::-1] }} {{ a[1] }}", "m« X» « Y<X »l «X»"},
        {"{{ (a + 'l ') | trim }} {{ ('l' + a).rstrip() }}", "«X<Y »l l« X<Y»"},
        {"{{ a | replace('<', '<') }}{{ 'l_m'.replace('_', a) }}", "« X»<«Y »l« X<Y »m"},
        {"{{ a.split('<') | join('/') }}{{ a.partition('<')[1] }}", "« X»/«Y <»"},
        {"{{ ('l' + a) | upper }}{{ ('l' + a) | title }}", "L« X<Y »L« X<Y »"},
        {"{% macro m(v) %}({{ v }}){% endmacro %}{{ m(m(a)) | lower }}", "((« x<y »))"},
        {"{% set v %}l{{ a }}{% endset %}{% for c in v[:3] %}{{ c }}.{% endfor %}", "l.« ».«X»."},
        {"{{ d | tojson }}", "«{\"K\"»: «[\"V\"]}»"},
        {"{{ {'k': ['l' + a]} | tojson }} {{ [own, d] }}",
         "{\"k\": [\"l« X<Y »\"]} ['<s>', «{'K': ['V']}»]"},
        {"{% for k, v in d | dictsort %}{{ k }}={{ v | first }}{% endfor %}", "«K»=«V»"},
        {"{{ '(%s %03d)' % (a, n) }}{{ '({:.2})'.format(a) }}", "(« X<Y » 00«7»)(« X»)"},
        {"{{ ('<' + a) | e }}", "&lt;« X&lt;Y »"},
        {"{{ '%c' % (n + 53) }} {{ '%c' % 60 }} {{ (n | string | int) * 2 }}", "«<» < «14»"},
        {"{{ {'V': 'l'}[d.K[0]] }}{{ a | length }}", "l5"},
        {"{{ strftime_now(a + '%%') }}", "« X<Y »%"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        require_marked(cases[i][0], cases[i][1]);
}

TEST(errors_give_the_line_and_the_cause) {
    static const char *const cases[][2] = {
        {"a\r\nb\r\n{{ 1 + }}", "line 3: expected an expression, not '}}'"},
        {"{# \n #}\n{% if a %}\n", "line 3: expected 'endif', but the template ends"},
        {"\n{% for x in a %}\n{% endif %}", "line 3: expected 'endfor', not 'endif'"},
        {"\n{{ 'a\nb' \n\n", "line 2: }} is missing"},
        {"\n\n\xff", "line 3: the template is not valid UTF-8"},
        {"{% macro m() %}\n{{ u.x }}{% endmacro %}\n{{ m() }}", "line 2: 'u' is undefined"},
        {"{{ 1 +\n d.zz.y }}", "line 2: the attribute 'zz' is undefined"},
        {"\n{{ a + 1 }}", "line 2: cannot compute str + int"},
        {"{{ a | shout }}", "line 1: there is no filter named 'shout'"},
        {"{{ d.K.append(1) }}", "'append' would change a list or dict"},
        {"\n{{ raise_exception('No ' + d.K[0]) }}", "line 2: No V"},
        {"{{ 2 ** 63 }}", "does not fit in 64 bits"},
        {"{{ (-9223372036854775807 - 1) // -1 }}", "does not fit in 64 bits"},
        {"{% autoescape true %}{% endautoescape %}", "not supported"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        require_error(render(cases[i][0]), ISOTILE_ERR_TEMPLATE, cases[i][1]);
        assert_int_equal(text.size, 0);
    }
}

#define FOREVER "{% for i in range(9999) %}{% for j in range(9999) %}"
#define END_FOREVER "{% endfor %}{% endfor %}"
#define DOUBLED_LIST                                                                               \
    "{% set ns = namespace(v=[]) %}{% for i in range(99) %}{% set ns.v = [ns.v, ns.v] %}"          \
    "{% endfor %}"

TEST(runaway_templates_meet_a_limit) {
    static const char *const cases[][2] = {
        {FOREVER END_FOREVER, "steps"},
        {"{% macro m(k) %}{{ m(k - 1) ~ m(k - 1) if k }}{% endmacro %}{{ m(60) }}", "limit"},
        {DOUBLED_LIST "{{ ns.v == ns.v }}", "steps"},
        {DOUBLED_LIST "{{ ns.v | tojson }}", "limit"},
        {"{{ a * 9000000000000000000 }}", "limit"},
        {"{{ [a] * 9000000000000000000 }}", "limit"},
        {"{{ a | center(9000000000000000000) }}", "limit"},
        {"{{ [a] | slice(9000000000000000000) }}", "limit"},
        {"{{ [a] | batch(9000000000000000000, 0) }}", "limit"},
        {"{{ '%99999999999d' % 1 }}", "too large"},
        {"{% set ns = namespace(v=a) %}" FOREVER "{% set ns.v = ns.v + ns.v %}" END_FOREVER,
         "memory"},
        {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deeply"},
        {"{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", "too deeply"},
        {"{% set ns = namespace() %}{% set ns.v = ns %}{{ ns }}", "too deeply"},
        {"{{ a | map(*['map'] * 5000) }}", "too deeply"},
        {"{{ ('{0:' * 2000 + '}' * 2000).format(1) }}", "limit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct jinja_job job = {.source = cases[i][0], .max_steps = 500000, .max_bytes = 4000000};
        require_error(render_job(job), ISOTILE_ERR_TEMPLATE, cases[i][1]);
    }
    require_error(render("{{ a * 200000000 }}"), ISOTILE_ERR_TEMPLATE, "memory");
}

/* Each is cheap to set up, and then has work that a loop could repeat. */
TEST(work_within_one_call_is_counted) {
    static const char *const cases[] = {
        "{{ ('\t' * 1500000).expandtabs(0) }}",
        "{{ '{:{}}'.format(1, '0' * 1500000) }}",
        "{% for i in range(9999) %}{{ 1e308 % 1e-308 > 1 }}{% endfor %}",
        ("{% set named = dict.fromkeys(range(500) | map('string')) %}"
         "{{ ([[]] * 9999) | map('selectattr', attribute=0, **named) | list | length }}"),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        require_ok(render(cases[i]));
        require_error(render_job((struct jinja_job){.source = cases[i], .max_steps = 500000}),
                      ISOTILE_ERR_TEMPLATE, "steps");
    }
}

TEST(deep_syntax_does_not_overflow_the_stack) {
    static const char *const cases[][3] = {
        {"{{ ", "not ", "1 }}"},
        {"{{ ", "-", "1 }}"},
        {"{{ 1", " + 1", " }}"},
        {"{{ a", " | trim", " }}"},
        {"{{ ", "1 if a else ", "1 }}"},
        {"", "{% if a %}", ""},
        {"{% if a %}", "{% elif a %}", "{% endif %}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf source = {0};
        buf_puts(&source, cases[i][0]);
        for (int k = 0; k < 20000; k++)
            buf_puts(&source, cases[i][1]);
        buf_puts(&source, cases[i][2]);
        require_error(render(source.data), ISOTILE_ERR_TEMPLATE, "too deeply");
        buf_free(&source);
    }
}

TEST(appending_to_a_namespace_takes_linear_time) {
    struct jinja_job job = {
        .source = "{% set ns = namespace(text='', list=[]) %}{% for i in range(20000) %}"
                  "{% set ns.text = ns.text + a * 20 ~ own %}{% set ns.list = ns.list + [i] %}"
                  "{% endfor %}{{ ns.text | length }} {{ ns.list | sum }}",
        .max_steps = 3000000};
    require_ok(render_job(job));
    assert_string_equal(text.data, "2060000 199990000");
}

TEST(loops_free_their_garbage_and_keep_the_rest) {
    /* Prepending copies the text each time: 100 MB in all. */
    struct jinja_job job = {
        .source = "{% set ns = namespace(text='', chain=none) %}"
                  "{% for i in range(1000) if ('x' * 9000 ~ i)[-1] != 'x' %}"
                  "{% macro m() %}{{ i }}{% endmacro %}"
                  "{% set ns.chain = namespace(m=m, next=ns.chain) %}"
                  "{% for j in range(2) %}{% set ns.text = a * 5 + ns.text %}{% endfor %}"
                  "{{ loop.nextitem if i % 400 == 0 }}{% endfor %}"
                  " {{ ns.text | length }} {{ ns.chain.next.next.m() }}",
        .max_bytes = 8000000};
    require_ok(render_job(job));
    assert_string_equal(text.data, "1401801 50000 997");
}

TEST(damaged_templates_fail_cleanly) {
    static const char sound[] =
        "{%- macro m(v, w='é\\n') -%} {{ v[1:-1:2] ~ w | upper }}{{ caller() }}{% endmacro %}\n"
        "{# c #}{% raw %}{{{% endraw %}{% for k, v in d.items() if k is not none %}"
        "{% call m(a) %}{{ '%5.1f {:>3}'.format(n) % 1.5e3 }}{% endcall %}{% else %}{% endfor %}"
        "{% set x | trim %}{{ {'a': (0x1f, [n // 2])} | tojson(indent=1) }}{% endset %}{{ x }}";
    require_ok(render(sound));
    uint64_t seed = 1;
    for (size_t round = 0; round < 3000; round++) {
        char source[sizeof sound];
        memcpy(source, sound, sizeof sound);
        for (size_t k = 0; k < round % 3; k++)
            source[random_below(&seed, sizeof sound)] = sound[random_below(&seed, sizeof sound)];
        size_t n_bytes = round % 3 ? sizeof sound - 1 : 1 + random_below(&seed, sizeof sound - 1);
        if (render_job((struct jinja_job){.source = source, .source_bytes = n_bytes}) != ISOTILE_OK)
            require(err.status == ISOTILE_ERR_TEMPLATE && str_starts_with(err.message, "line "));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_follow_their_bytes),
        cmocka_unit_test(errors_give_the_line_and_the_cause),
        cmocka_unit_test(runaway_templates_meet_a_limit),
        cmocka_unit_test(work_within_one_call_is_counted),
        cmocka_unit_test(deep_syntax_does_not_overflow_the_stack),
        cmocka_unit_test(appending_to_a_namespace_takes_linear_time),
        cmocka_unit_test(loops_free_their_garbage_and_keep_the_rest),
        cmocka_unit_test(damaged_templates_fail_cleanly),
    };
    return cmocka_run_group_tests(tests, NULL, release_output);
}
