"""Several keys, pages in a browser, and streams that wait."""

import http.client
import json
from contextlib import closing

from serving import CHAT, serving, user, wait_until

ENDLESS = {"messages": user("Go on"), "max_tokens": 200_000}


def test_each_key_has_its_own_prefix_cache(cli, talker):
    for flags, env in (
        (["--api-key", "a", "--api-key", "b"], {}),
        ([], {"MLP_CACHE_API_KEY": "a\nb\n"}),
    ):
        with serving(cli, "-m", talker.folder, "--max-new-tokens", 1, *flags, env=env) as server:
            reused = []
            for server.client.api_key in "abab":
                reused.append(server.ask("My secret").usage.prompt_tokens_details.cached_tokens > 0)
            assert reused == [False, False, True, True]
            server.refusal({}, 401, headers={"Authorization": "Bearer ab"})
    assert "--api-key" in cli.refusal("serve", "-m", talker.folder, "--api-key", "")


def test_only_the_sites_that_are_named_may_use_it_from_a_browser(cli, talker, plain):
    ours, other = "https://app.example", "https://other.example"

    def allowed(server, origin, method, body=None, **headers):
        headers |= {"Origin": origin, "Access-Control-Request-Headers": "authorization"}
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            connection.request(method, CHAT, body, headers)
            reply = connection.getresponse()
        names = "access-control-allow-origin", "access-control-allow-headers"
        return reply.status, *map(reply.getheader, names)

    flags = ["-m", talker.folder, "--max-new-tokens", 1, "--api-key", "a"]
    with serving(cli, *flags, "--cors", ours) as server:
        assert allowed(server, ours, "OPTIONS") == (204, ours, "authorization")
        assert allowed(server, ours, "POST") == (401, ours, None)
        assert allowed(server, other, "OPTIONS") == (401, None, None)
        body = {"messages": user("Hi"), "stream": True}
        keyed = {"body": json.dumps(body), "Authorization": "Bearer a"}
        assert allowed(server, ours, "POST", **keyed) == (200, ours, None)
        assert allowed(server, other, "POST", **keyed) == (200, None, None)
    assert allowed(plain, ours, "OPTIONS") == (405, None, None)
    assert "final slash" in cli.refusal("serve", *flags, "--cors", ours + "/")


def test_a_stream_that_waits_is_kept_alive(cli, talker):
    flags = ["-m", talker.folder, "--batch", 1, "--keep-alive", 0.1]
    body = {"messages": user("Hi"), "stream": True, "max_tokens": 2}
    with serving(cli, *flags) as server:
        for fields, last in ({}, b"[DONE]"), ({"logit_bias": {10**6: 1}}, b"vocabulary"):
            with server.begin(ENDLESS) as first:
                wait_until(lambda: server.metric("requests_open") == 1)
                with server.begin(body | fields) as line, line.makefile("rb") as lines:
                    assert next(lines).startswith(b"HTTP/1.1 200")
                    assert b": working\n" in lines and b": working\n" in lines
                    first.close()
                    assert any(last in each for each in lines)
            wait_until(lambda: server.metric("requests_open") == 0)
