#include "report/html.h"

#include <string.h>

static const char STYLE[] =
    ":root{color-scheme:light "
    "dark;--ink:#1c2128;--dim:#59636e;--rule:#dde1e6;--paper:#fff;--card:#f3f6fa}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6e9ee;--dim:#9aa4b0;--rule:#333a44;--paper:#"
    "14171c;--card:#1e242d}}\n"
    "body{font:15px/1.5 "
    "system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1200px;margin:auto;"
    "padding:8px 16px 48px}\n"
    "h1{font-size:24px;margin-bottom:0}h2{font-size:18px;margin:32px 0 4px}p{margin:4px 0 "
    "10px;overflow-wrap:anywhere}\n"
    ".note,figure "
    "li,th{color:var(--dim)}.card{background:var(--card);border-radius:8px;padding:10px 16px}\n"
    "pre{white-space:pre-wrap;overflow-wrap:anywhere;margin:0 0 4px;font-size:13px}\n"
    ".grid{display:grid;gap:8px "
    "24px;grid-template-columns:repeat(auto-fit,minmax(min(300px,100%),1fr))}\n"
    ".small{grid-template-columns:repeat(auto-fill,minmax(min(240px,100%),1fr))}\n"
    "figure{margin:16px 0 0}figcaption{font-weight:600}svg{width:100%;display:block}\n"
    "svg text{font-size:11px;fill:var(--dim)}.rule{stroke:var(--rule)}\n"
    "g path{stroke:currentColor;stroke-width:2}g circle,g rect{fill:currentColor}g.dashed "
    "path{stroke-dasharray:5 4;stroke-width:1.5}\n"
    ".c0{color:#2f7ed8}.c1{color:#e07b00}.c2{color:#00a0a8}.c3{color:#c850a0}.c4{color:#d64545}.c5{"
    "color:#8a63d2}.c6{color:#2e9e5b}.c7{color:#88919c}\n"
    ".legend{list-style:none;padding:0;margin:0;display:flex;flex-wrap:wrap;gap:0 "
    "14px;font-size:13px}\n"
    ".legend i{display:inline-block;width:16px;margin:0 5px 3px 0;border-top:3px solid}.legend "
    ".dashed{border-top:2px dashed}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;width:100%;font-variant-numeric:"
    "tabular-nums}\n"
    "td,th{padding:4px "
    "8px;text-align:right;white-space:nowrap;font-weight:400}td:first-child,th:first-child{text-"
    "align:left}\n"
    ".list td{border-top:1px solid var(--rule)}.best td{background:var(--card);font-weight:600}\n"
    ".map td,.map th{padding:4px 3px;font-size:12px;text-align:center}\n"
    ".example{border-top:1px solid var(--rule);padding-top:8px}.example p{white-space:pre-line}\n"
    "@media(max-width:600px){.list{font-size:13px}.list "
    "td:first-child{white-space:normal;min-width:"
    "7.5em}.list span{display:none}}\n"
    "mark{background:#e07b0033;color:inherit}\n";

void mlpc_html_begin(mlpc_buffer *html, const char *title) {
    mlpc_buffer_format(
        html,
        "<!doctype html>\n<html lang=en><head><meta charset=utf-8>"
        "<meta name=viewport content='width=device-width,initial-scale=1'>"
        "<meta http-equiv=Content-Security-Policy content=\"default-src 'none';style-src "
        "'unsafe-inline'\">"
        "<title>%s</title><style>\n%s</style></head><body>\n<h1>%s</h1>\n",
        title, STYLE, title);
}

void mlpc_html_text(mlpc_buffer *html, const char *text) {
    for (const unsigned char *letter = (const unsigned char *)text; *letter != '\0'; letter++) {
        if (strchr("<>&\"'", *letter) != NULL) {
            mlpc_buffer_format(html, "&#%d;", *letter);
        } else if (*letter < ' ' && *letter != '\n' && *letter != '\t') {
            mlpc_buffer_format(html, "&#xfffd;");
        } else {
            mlpc_buffer_append(html, letter, 1);
        }
    }
}
