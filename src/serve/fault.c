#include "serve/fault.h"

#include "base/json_out.h"

#include <stdio.h>

void fault_blame(struct fault *fault, enum http_status status, const char *param,
                 const char *code) {
    fault->status = status;
    fault->code = code;
    snprintf(fault->param, sizeof fault->param, "%s", param ? param : "");
}

void fault_blame_status(struct fault *fault, isotile_status status, const char *param) {
    switch (status) {
    case ISOTILE_ERR_CONTEXT:
        fault_blame(fault, HTTP_BAD_REQUEST, param, "context_length_exceeded");
        break;
    case ISOTILE_ERR_INVALID:
    case ISOTILE_ERR_FORMAT:
    case ISOTILE_ERR_UNSUPPORTED:
    case ISOTILE_ERR_TEMPLATE:
        fault_blame(fault, HTTP_BAD_REQUEST, param, "invalid_value");
        break;
    case ISOTILE_ERR_ABORTED:
        fault_blame(fault, HTTP_UNAVAILABLE, NULL, "aborted");
        break;
    default:
        fault_blame(fault, status == ISOTILE_ERR_MEMORY ? HTTP_UNAVAILABLE : HTTP_SERVER_ERROR,
                    NULL, NULL);
    }
}

void fault_write_cause(struct buf *out, const struct fault *fault) {
    json_out_string(out, "message", fault->err.message);
    json_out_string(out, "param", fault->param[0] ? fault->param : NULL);
    json_out_string(out, "code", fault->code);
}

void fault_write(struct buf *out, const struct fault *fault) {
    const char *type = fault->status >= HTTP_SERVER_ERROR        ? "server_error"
                       : fault->status == HTTP_TOO_MANY_REQUESTS ? "rate_limit_error"
                                                                 : "invalid_request_error";
    json_out_begin(out, "error", '{');
    fault_write_cause(out, fault);
    json_out_string(out, "type", type);
    buf_putc(out, '}');
}
