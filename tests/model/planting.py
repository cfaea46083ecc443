"""Made-up secrets, and the texts and values that hold them. No source spells one out."""

import base64
import json
import string

ALPHANUMERIC = string.ascii_letters + string.digits
NAMES = [
    "password",
    "passwd",
    "pass",
    "PGPASS",
    "PGPASSWORD",
    "db_pass",
    "dbPassword",
    "OPENAI_KEY",
    "STRIPE_KEY",
    "ACME_KEY",
    "api_key",
    "apiKey",
    "secret",
    "client_secret",
    "token",
    "accessToken",
    "GITHUB_TOKEN",
    "credentials",
]
_TEXTS = (
    "user=ann NAME=SECRET",
    "user=ann NAME=a1&b2;SECRET port=1",
    "user=ann NAME=a1;bb=SECRET port=1",
    "Server=db;NAME=SECRET;Database=orders",
    "export NAME='SECRET'",
    "user: ann\nNAME: SECRET\nport: 1",
    '{"NAME": "SECRET", "n": 1}',
    '{"NAME": ["first", "SECRET"]}',
    '{"NAME": {"user": "a]n}n", "value": {"deep": ["SECRET"]}}, "n": 1}',
    '{\n  "NAME": [\n    "SECRET"\n  ]\n}',
    '{"NAME": ["first", "SECRET',
    json.dumps({"body": json.dumps({"NAME": "SECRET"})}),
    json.dumps({"body": json.dumps({"NAME": ["first", "SECRET"]})}),
    '[{"name": "NAME", "value": "SECRET"}]',
    "[('NAME', 'SECRET')]",
    "<login><NAME>SECRET</NAME></login>",
    '<ns:NAME type="text"><![CDATA[SECRET]]></ns:NAME>',
    '<login NAME="SECRET"/>',
    '<add key="NAME" value="SECRET"/>',
    "<property><name>fs.NAME</name>\n  <value>SECRET</value></property>",
    "loader --user ann --NAME SECRET --fast",
    "loader --NAME=SECRET",
    "java -Ddb.NAME=SECRET Main",
    "['loader', '--NAME', 'SECRET', '--fast']",
    "name,NAME,age\nann,SECRET,31",
    'name;NAME;age\nann;"a;SECRET";31',
    "mysql -u ann -pSECRET orders",
    "sshpass -p SECRET ssh db.invalid",
    "curl -u ann:SECRET https://db.invalid",
    "sqlplus ann/SECRET@orders",
    "CREATE USER ann IDENTIFIED BY 'SECRET'",
    "OPTIONS (user 'ann', password 'SECRET')",
    "jdbc:oracle:thin:ann/SECRET@db.invalid:1521/orders",
    "jdbc:oracle:thin:ann/SECRET@//db.invalid/orders",
    "postgresql://ann:SECRET@db.invalid/orders",
    "postgresql://ann:a@SECRET@db.invalid/orders",
    "redis://:a/SECRET@db.invalid",
    "https://SECRET@git.invalid/repo",
    "https://maps.invalid/find?key=SECRET&q=tea",
    "https://maps.invalid/find?q=tea&key=SECRET",
    "https://files.invalid/a?X-Amz-Signature=SECRET",
    "Authorization: Basic SECRET",
    "sent Bearer SECRET",
    "Cookie: theme=dark; sid=SECRET",
    "NAME:\n  user: ann\n  value: SECRET\nport: 1",
    "NAME: |\n  SECRET",
    '{"api keys": ["SECRET"]}',
    '<entry key="NAME">SECRET</entry>',
    "machine db.invalid login ann password SECRET",
    "db.invalid:5432:orders:ann:SECRET",
    "loader -p SECRET",
    '<credentials user="ann" value="SECRET"/>',
    '<credentials value="SECRET"></credentials>',
    "refused password=open a1 SECRET for ann",
    "Server=db;Pwd=open SECRET;Database=orders",
    "user: ann, password: open SECRET, age: 3",
    '[{"value": "SECRET", "name": "NAME"}]',
    json.dumps({"body": json.dumps({"Value": "SECRET", "n": 1, "Key": "NAME"})}),
    '{"name": "NAME", "type": "a } b", "value": "SECRET"}',
    '{"ParameterKey": "NAME", "ParameterValue": "SECRET"}',
    '<add value="SECRET" key="NAME"/>',
    '<input type="password" name="p" value="SECRET">',
    "<property><value>SECRET</value><name>fs.NAME</name></property>",
    "- value: SECRET\n  name: NAME",
    '{"NAME"\n: "SECRET"}',
    "Map(NAME -> SECRET, a -> b)",
    "sqlldr userid=ann/SECRET@orders",
    "sqlplus -S -L ann/SECRET@orders",
    "smbclient -U ann%SECRET //db.invalid/a",
    "openssl enc -k SECRET",
    r"https:\/\/ann:SECRET@db.invalid\/orders",
    "to=https%3A%2F%2Fann%3ASECRET%40db.invalid",
    "to=https%3A%2F%2Fmaps.invalid%3Fkey%3DSECRET",
    "https://maps.invalid/find?KEY=SECRET",
)


def word(chance, length=14, letters=ALPHANUMERIC):
    """It has both cases and a digit, and nothing else in a test is like it."""
    start = "q7Z" if letters is ALPHANUMERIC else letters[-1]
    return (start + "".join(chance.choices(letters, k=length)))[:length]


def texts(chance):
    """Each with the secret in it."""
    for form in _TEXTS:
        secret = word(chance)
        yield form.replace("SECRET", secret).replace("NAME", chance.choice(NAMES)), secret
    for prefix, length in (
        ("AI" + "za", 35),
        ("ya" + "29.", 60),
        ("gh" + "p_", 36),
        ("github" + "_pat_", 82),
        ("gl" + "pat-", 20),
        ("sk" + "_live_", 24),
        ("rk" + "_test_", 99),
        ("xo" + "xb-12345-67890-", 24),
        ("sk" + "-proj-", 48),
        ("sk" + "-", 48),
        ("h" + "f_", 34),
        ("", 40),
        ("https://hooks." + "slack.com/services/T01/B02/", 24),
        (".".join(map(_encoded, ('{"alg":"HS256"}', '{"sub":"ann"}'))) + ".", 43),
    ):
        yield f"used {prefix}{(secret := word(chance, length))} today", secret
    secret = word(chance, 16, string.ascii_uppercase + string.digits)
    yield f"used {'AK' + 'IA'}{secret} today", secret
    for lines in ("BEGIN BODY END", "BEGIN BODY", "BODY END"):
        secret = word(chance, 64)
        parts = (secret if each == "BODY" else pem_line(each) for each in lines.split())
        yield chance.choice(["\n", "\\n"]).join(parts), secret


def values(chance):
    """Built-in data, each with the secret in it."""
    for form in (
        lambda name, secret: {name: secret},
        lambda name, secret: {"login": {name: [secret.encode()]}},
        lambda name, secret: [(name, secret)],
        lambda name, secret: {"name": name, "value": secret},
        lambda name, secret: {"ParameterValue": secret, "ParameterKey": name},
        lambda name, secret: [(name.encode(), secret.encode())],
        lambda name, secret: ["sshpass", "-p", secret, "ssh"],
        lambda name, secret: ["curl", "-u", f"ann:{secret}"],
        lambda name, secret: ["loader", f"--{name}", secret],
        lambda name, secret: [["name", name, "age"], ["ann", secret, "31"]],
        lambda name, secret: {"note": f"my {secret}", name: secret},
    ):
        yield form(chance.choice(NAMES), secret := word(chance)), secret
    yield from texts(chance)


def pem_line(end):
    return f"-----{end} RSA PRIVATE" + " KEY-----"


def _encoded(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")
