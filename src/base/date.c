#include "base/date.h"

#include "base/ascii.h"
#include "base/environment.h"

#include <string.h>

static bool parse_date(const char *text, struct tm *date) {
    static const char shape[] = "0000-00-00T00:00:00";
    size_t n_bytes = strlen(text);
    if (n_bytes != strlen("YYYY-MM-DD") && n_bytes != strlen("YYYY-MM-DDTHH:MM") &&
        n_bytes != strlen(shape))
        return false;
    int fields[6] = {0}, *field = fields;
    for (size_t i = 0; i < n_bytes; i++) {
        if (shape[i] == '0' && ascii_is_digit(text[i]))
            *field = *field * 10 + (text[i] - '0');
        else if (text[i] == shape[i])
            field++;
        else
            return false;
    }
    struct tm written = {.tm_year = fields[0] - 1900,
                         .tm_mon = fields[1] - 1,
                         .tm_mday = fields[2],
                         .tm_hour = fields[3],
                         .tm_min = fields[4],
                         .tm_sec = fields[5]};
    /* This finds the weekday, and carries a field that is out of range into the next. */
    *date = written;
    timegm(date);
    return fields[0] > 0 && date->tm_mon == written.tm_mon && date->tm_mday == written.tm_mday &&
           date->tm_hour == written.tm_hour && date->tm_min == written.tm_min;
}

isotile_status date_now(const char *date, struct tm *now, isotile_error *err) {
    const char *text = date ? date : environment_text("ISOTILE_DATE");
    if (!text) {
        time_t seconds = time(NULL);
        if (!localtime_r(&seconds, now))
            return error_set(err, ISOTILE_ERR_IO, "cannot read the clock; set ISOTILE_DATE");
        return ISOTILE_OK;
    }
    if (!parse_date(text, now))
        return error_set(err, ISOTILE_ERR_INVALID,
                         "%s '%s' is not a real date of the form YYYY-MM-DD[THH:MM[:SS]]",
                         date ? "the date" : "ISOTILE_DATE", text);
    return ISOTILE_OK;
}
