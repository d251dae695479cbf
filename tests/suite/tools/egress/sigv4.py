"""Checks recorded requests against AWS's description of SigV4, with the standard library alone."""
import hashlib, hmac, json, sys, urllib.parse

secret = sys.argv[1]
for request in json.load(open(sys.argv[2])):
    headers = request["headers"]
    fields = dict(part.strip().split("=") for part in headers["authorization"].split(" ", 1)[1].split(","))
    scope = fields["Credential"].split("/")[1:]
    names = fields["SignedHeaders"].split(";")
    assert {"host", "x-amz-date"} <= set(names), names
    path, _, query = request["path"].partition("?")
    canonical = "\n".join([
        request["method"], urllib.parse.quote(path), "&".join(sorted(query.split("&"))),
        "".join(f"{name}:{headers[name]}\n" for name in names), ";".join(names),
        hashlib.sha256(request["body"].encode()).hexdigest(),
    ])
    text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope), hashlib.sha256(canonical.encode()).hexdigest()]
    key = b"AWS4" + secret.encode()
    for part in scope + ["\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == fields["Signature"], canonical
    print(fields["Credential"].split("/")[0])
