#include "grammar/schema/formats.h"

#include <string.h>

/* RFC 3339, from the year 1 on and without leap seconds. */
#define MULTIPLE_OF_4 "(0[48]|[2468][048]|[13579][26])"
#define MONTH_AND_DAY                                                                              \
    "((0[13578]|1[02])-(0[1-9]|[12]\\d|3[01])|(0[469]|11)-(0[1-9]|[12]\\d|30)|"                    \
    "02-(0[1-9]|1\\d|2[0-8]))"
#define DATE                                                                                       \
    "((?!0000)\\d{4}-" MONTH_AND_DAY "|(\\d\\d" MULTIPLE_OF_4 "|" MULTIPLE_OF_4 "00)-02-29)"
#define HOUR_AND_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR_AND_MINUTE ":[0-5]\\d(\\.\\d{1,15})?([Zz]|[+-]" HOUR_AND_MINUTE ")"
#define COUNT "\\d{1,6}"
#define HOURS_ON "T(" COUNT "H(" COUNT "M(" COUNT "S)?)?|" COUNT "M(" COUNT "S)?|" COUNT "S)"
#define YEARS_ON "(" COUNT "Y(" COUNT "M(" COUNT "D)?)?|" COUNT "M(" COUNT "D)?|" COUNT "D)"

#define HEX "[0-9A-Fa-f]"
#define UUID(version, variant)                                                                     \
    HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"

/* RFC 3986. `more` is further characters, for RFC 3987. */
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define GROUP HEX "{1,4}"
#define GROUPS(counts) "(" GROUP ":){" counts "}"
#define LAST_TWO "(" GROUP ":" GROUP "|" IPV4 ")"
#define GAP_AFTER(most) "(" GROUPS("0," most) GROUP ")?::"
#define IPV6                                                                                       \
    "((" GROUPS("6") "|::" GROUPS("5") "|" GAP_AFTER("0") GROUPS("4") "|" GAP_AFTER("1")           \
        GROUPS("3") "|" GAP_AFTER("2") GROUPS("2") "|" GAP_AFTER("3")                              \
            GROUPS("1") "|" GAP_AFTER("4") ")" LAST_TWO "|" GAP_AFTER("5") GROUP                   \
        "|" GAP_AFTER("6") ")"
#define URI_CHAR(more) "([\\w.~!$&'()*+,;=\\-" more "]|%" HEX HEX ")"
#define AUTHORITY(more)                                                                            \
    "(" URI_CHAR(more ":") "*@)?(\\[(" IPV6 "|[Vv]" HEX                                            \
                           "+\\.[\\w.~!$&'()*+,;=:-]+)\\]|" URI_CHAR(more) "*)(:\\d*)?"
#define PATH(more, first_segment)                                                                  \
    "(//" AUTHORITY(more) "(/" URI_CHAR(more ":@/") "*)?|(?!//)" first_segment                     \
                                                    "*(/" URI_CHAR(more ":@/") "*)?)"
#define ENDING(more, in_query)                                                                     \
    "(\\?" URI_CHAR(more in_query ":@/?") "*)?(#" URI_CHAR(more ":@/?") "*)?"
#define SCHEME "[A-Za-z][A-Za-z\\d+.-]*:"
#define URI(more, in_query) SCHEME PATH(more, URI_CHAR(more ":@")) ENDING(more, in_query)
#define REFERENCE(more, in_query)                                                                  \
    URI(more, in_query) "|" PATH(more, URI_CHAR(more "@")) ENDING(more, in_query)
#define UCS                                                                                        \
    "\\u{a0}-\\u{d7ff}\\u{f900}-\\u{fdcf}\\u{fdf0}-\\u{ffef}\\u{10000}-\\u{1fffd}\\u{20000}-\\u{"  \
    "2fffd}"
#define PRIVATE "\\u{e000}-\\u{f8ff}\\u{f0000}-\\u{ffffd}\\u{100000}-\\u{10fffd}"

/* RFC 6570. */
#define VARIABLE "(\\w|%" HEX HEX ")(\\.?(\\w|%" HEX HEX "))*(:[1-9]\\d{0,3}|\\*)?"
#define TEMPLATE                                                                                   \
    "([!#$&-;=?-\\[\\]_a-z~" UCS "]|%" HEX HEX "|\\{[+#./;?&]?" VARIABLE "(," VARIABLE ")*\\})*"

/* A label with hyphens in its third and fourth places would have to be Punycode. */
#define LABEL "(?![^.]{2}--)[A-Za-z\\d]([A-Za-z\\d-]{0,61}[A-Za-z\\d])?"
#define HOSTNAME LABEL "(\\." LABEL ")*"
#define ATOM "[\\w!#$%&'*+/=?^`{|}~-]+"
#define EMAIL "(?=[^@]{1,64}@)" ATOM "(\\." ATOM ")*@(" LABEL "\\.)+[A-Za-z]{2,24}"

#define IPV4_INTERFACE IPV4 "(/([12]?\\d|3[0-2]))?"
#define IPV6_INTERFACE IPV6 "(/([1-9]?\\d|1[01]\\d|12[0-8]))?"

#define POINTER "(/([^/~]|~[01])*)*"

static const struct string_format formats[] = {
    {"date", DATE},
    {"time", TIME},
    {"date-time", DATE "[Tt]" TIME},
    {"duration", "P(" YEARS_ON "(" HOURS_ON ")?|" HOURS_ON "|" COUNT "W)"},
    {"email", EMAIL, 254},
    {"idn-email", EMAIL, 254},
    {"hostname", HOSTNAME, 253},
    {"idn-hostname", HOSTNAME, 253},
    {"ipv4", IPV4},
    {"ipv6", IPV6},
    {"uri", URI("", "")},
    {"uri-reference", REFERENCE("", "")},
    {"iri", URI(UCS, PRIVATE)},
    {"iri-reference", REFERENCE(UCS, PRIVATE)},
    {"uri-template", TEMPLATE},
    {"uuid", UUID(HEX, HEX)},
    {"json-pointer", POINTER},
    {"relative-json-pointer", "(0|[1-9]\\d*)(#|" POINTER ")"},
    {"regex",
     "\\^?(([\\w .,:;@/=-]|\\\\[dswDSW.\\\\*+?()]|\\[\\^?(a-z|A-Z|0-9|[_. ])+\\])[*+?]?\\|?)*\\$?"},
    /* Pydantic's own */
    {"uuid1", UUID("1", "[89ABab]")},
    {"uuid3", UUID("3", "[89ABab]")},
    {"uuid4", UUID("4", "[89ABab]")},
    {"uuid5", UUID("5", "[89ABab]")},
    {"uuid6", UUID("6", "[89ABab]")},
    {"uuid7", UUID("7", "[89ABab]")},
    {"uuid8", UUID("8", "[89ABab]")},
    {"ipvanyaddress", IPV4 "|" IPV6},
    {"ipv4interface", IPV4_INTERFACE},
    {"ipv6interface", IPV6_INTERFACE},
    {"ipvanyinterface", IPV4_INTERFACE "|" IPV6_INTERFACE},
};

const struct string_format *string_format_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(name, formats[i].name) == 0)
            return &formats[i];
    return NULL;
}
