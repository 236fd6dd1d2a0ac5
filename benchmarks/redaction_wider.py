"""A second set of made-up secrets, with providers, names and forms that the first one lacks."""

# ruff: noqa: SIM905

import base64
import string
import uuid
from collections.abc import Callable, Iterator
from random import Random

from benchmarks.redaction_cases import ALNUM, HEX, URLSAFE, Case

LOWER = string.ascii_lowercase + string.digits
UPPER = string.ascii_uppercase + string.digits


def _draw(r: Random, n: int, alphabet: str = ALNUM) -> str:
    return "".join(r.choices(alphabet, k=n))


def _shape(prefix: str, n: int, alphabet: str = ALNUM) -> Callable[[Random], tuple[str, str]]:
    return lambda r: (prefix, _draw(r, n, alphabet))


# Each gives a public prefix and the secret rest. They are tried under names that hint at nothing.
TOKENS: dict[str, Callable[[Random], tuple[str, str]]] = {
    "digitalocean": _shape("dop_v1_", 64, HEX),
    "shopify": _shape("shpat_", 32, HEX),
    "twilio": _shape("SK", 32, HEX),
    "mailgun": _shape("key-", 32, HEX),
    "mailchimp": lambda r: ("", _draw(r, 32, HEX) + "-us14"),
    "linear": _shape("lin_api_", 40),
    "notion": _shape("ntn_", 46),
    "postman": lambda r: ("PMAK-", f"{_draw(r, 24, HEX)}-{_draw(r, 34, HEX)}"),
    "langsmith": lambda r: ("lsv2_pt_", f"{_draw(r, 32, HEX)}_{_draw(r, 10, HEX)}"),
    "openrouter": _shape("sk-or-v1-", 64, HEX),
    "newrelic": _shape("NRAK-", 27, UPPER),
    "doppler": _shape("dp.pt.", 43),
    "grafana": lambda r: ("glsa_", f"{_draw(r, 32)}_{_draw(r, 8, HEX)}"),
    "airtable": lambda r: ("pat", f"{_draw(r, 14)}.{_draw(r, 64, HEX)}"),
    "discord": lambda r: ("", f"M{_draw(r, 25)}.{_draw(r, 6, URLSAFE)}.{_draw(r, 38, URLSAFE)}"),
    "telegram": lambda r: ("7123456789:", "AA" + _draw(r, 33, URLSAFE)),
    "zhipu": lambda r: ("", f"{_draw(r, 32, HEX)}.{_draw(r, 16)}"),
    "modelscope": lambda r: ("ms-", str(uuid.UUID(int=r.getrandbits(128), version=4))),
    "cerebras": _shape("csk-", 48, LOWER),
    "mistral": _shape("", 32),
    "cloudflare": _shape("", 40, URLSAFE),
    "fernet": lambda r: ("", base64.urlsafe_b64encode(r.randbytes(32)).decode()),
    "entra": lambda r: ("", f"{_draw(r, 3)}8Q~{_draw(r, 34, URLSAFE + '.~')}"),
    "totp": _shape("", 32, string.ascii_uppercase + "234567"),
    "ethereum": _shape("0x", 64, HEX),
    "django": _shape("", 50, LOWER + "!@#$^&*(-_=+)"),
}
UNNAMED = [
    'x = "{v}"',
    'client = Client("{v}")',
    "# was {v} until May",
    'HEADERS = {{"X-Custom": "{v}"}}',
    "RuntimeError: request rejected for {v} (401)",
    'remote = torch.ops.lib.remote(l_x_, "{v}");  l_x_ = None',
]

NAMES = """dbPassword DB_PASS smtpPwd AdminPassword redis_auth clientSecret APP_SECRET
    appsecret signing_key webhook_secret refreshToken X_API_KEY apiKey consumer_key
    master_pw root_passwd keystorePass PGPASSWORD sasl_plain_password comet_key
    neptune_api_token kaggle_key session_secret bindpw unlock_code login_pin_code
    access_code recovery_phrase passwort kennwort contraseña mot_de_passe senha
    parola_db пароль mima db_mima miyao 密码 数据库密码 密钥 访问令牌 口令 パスワード
    비밀번호 SECRET_KEY_BASE prod_password_2 userpass
    """.split()
NAMED = [
    '{n} = "{v}"',
    '{n}: Final[str] = "{v}"',
    '{n}: Optional[str] = Field(default="{v}")',
    '{n} = SecretStr("{v}")',
    '{n} = (\n    "{a}"\n    "{b}"\n)',
    '{n} = "{a}" + "{b}"',
    '{n} = "".join(["{a}", "{b}"])',
    '{n} = "%s%s" % ("{a}", "{b}")',
    '{n} = "{a}"\n{n} += "{b}"',
    'first = "{a}"\nsecond = "{b}"\n{n} = f"{{first}}{{second}}"',
    '{n} = r"{v}".encode("utf-8")',
    '{n} = \\\n    "{v}"',
    '{n} = other = "{v}"',
    'user, {n} = "bob", "{v}"',
    'if ({n} := "{v}"):\n    pass',
    '{n} = args.value or "{v}"',
    '{n} = "{v}" if debug else load()',
    '{n} = lambda: "{v}"',
    '{n} = os.environ.get(\n    "SETTING",\n    "{v}",\n)',
    'def get_{n}():\n    """Look it up."""\n    return "{v}"',
    'def {n}(self):\n    value = "{v}"\n    return value',
    'def connect(host, {n}):\n    pass\nconnect("db", "{v}")',
    'def f(x, *, {n}: str | None = "{v}"):\n    pass',
    'assert "{v}" == cfg.{n}',
    'ok = hmac.compare_digest({n}, "{v}")',
    'ok = {n} in ("{v}", None)',
    'match {n}:\n    case "{v}":\n        pass',
    'setattr(cfg, "{n}", "{v}")',
    'cfg.set("db", "{n}", "{v}")',
    'cfg["db"]["{n}"] = "{v}"',
    'cfg = dict([("{n}", "{v}")])',
    'cfg = {{\n    "{n}":\n        "{v}",\n}}',
    'client.set_{n}("{v}")',
    'parser.add_argument("--{n}", type=str, default="{v}")',
    'subprocess.run(["tool", "--{n}", "{v}"])',
    'os.system("tool --{n}={v} --verbose")',
    'body = "{{\\"{n}\\": \\"{v}\\"}}"',
    'log.info("using {n}=%s", "{v}")',
    "if _jst.Ld({n}) != '{v}':\n    pass",
    "export {n}={v}",
    "{n}={v} python train.py",
    "docker run -e {n}='{v}' image",
    'echo "${{{n}:-{v}}}"',
    "$env:{n} = '{v}'",
    "ENV {n} {v}",
    "[db]\n{n} = {v}\n",
    "db:\n  {n}: {v}\n  port: 5432",
    "- name: {n}\n  value: {v}",
    "<{n}>{v}</{n}>",
    '<add key="{n}" value="{v}"/>',
    "Config(host='db', {n}='{v}', port=5432)",
    "ValueError: login failed with {n} {v} for user bob",
    "WARNING the {n} is {v}, please rotate it",
    "level=info msg=connecting {n}={v} retries=3",
    "Server=db;Uid=sa;{n}={v};Encrypt=yes",
    "GET /v1/run?id=3&{n}={v}&x=1 HTTP/1.1",
    "# {n}：{v}，请勿外传",
    "# {n} -> {v}",
    '(%3) = "pd_op.remote" (%1) {{{n}:"{v}",stop_gradient:[true]}}',
    "L['{n}'] == '{v}'  # guard failed",
    "TensorSpec(shape=(3,)), ('{n}', POSITIONAL_OR_KEYWORD, Literal['{v}'])",
    'x = "{v}"  # {n}',
]
NAMELESS = [
    'requests.get(url, auth=("bob", "{v}"))',
    'session.auth = HTTPBasicAuth("bob", "{v}")',
    'smtp.login("bob", "{v}")',
    'ftp = FTP("host", "bob", "{v}")',
    'db = pymysql.connect("localhost", "root", "{v}", "runs")',
    'auth = oss2.Auth(key_id, "{v}")',
    'jwt.encode(claims, "{v}", algorithm="HS256")',
    'mac = hmac.new(b"{v}", data)',
    "mysql -u root -p{v} runs",
    "sshpass -p {v} ssh bob@host",
    "curl -u bob:{v} https://host.test/",
    "docker login -u bob -p {v} registry.test",
    "echo {v} | sudo -S reboot",
    "machine host.test login bob password {v}",
    "CREATE USER bob IDENTIFIED BY '{v}';",
    "ALTER ROLE bob WITH PASSWORD '{v}';",
    "amqps://bob:{v}@mq.test:5671/vhost",
    "jdbc:oracle:thin:bob/{v}@db.test:1521:orcl",
    'url = f"postgres://{{user}}:{v}@{{host}}/db"',
    'url = "mysql://bob:" + "{v}" + "@db.test/runs"',
    "Cookie: theme=dark; sessionid={v}; lang=en",
    "Proxy-Authorization: Bearer {v}",
    'headers = {{"X-Thing": "Bearer " + "{v}"}}',
    "账号 admin 密码 {v}",
    "连接失败，密码是{v}请检查",
    "用户名/密码：admin/{v}",
]


def _password(r: Random) -> str:
    first, second = r.sample("Orchid quartz Nimbus walrus Kestrel ember Saffron tundra".split(), 2)
    return r.choice([
        f"{first}{r.randint(10, 9999)}",
        f"{first}.{second}{r.randint(1, 9)}",
        f"{first}{r.choice('@#!*')}{r.randint(100, 999999)}",
        f"{first}{second}".replace("e", "3").replace("a", "4") + "!",
        f"{first}{second}".lower(),
        _draw(r, 14),
        _draw(r, 32, HEX),
    ])  # fmt: skip


def password_cases(
    r: Random, forms: list[str], names: list[str], password: Callable[[Random], str]
) -> Iterator[Case]:
    for form in forms:
        for name in r.sample(names, 10):
            value = password(r)
            a, b = value[: len(value) // 2], value[len(value) // 2 :]
            text = form.format(n=name, v=value, a=a, b=b)
            yield Case(name, form, text, (a, b) if "{a}" in form else (value,))


def cases(seed: int) -> Iterator[Case]:
    """Every token in every unnamed form, and ten passwords in each of the other forms."""
    r = Random(seed)
    for kind, make in TOKENS.items():
        for form in UNNAMED:
            prefix, body = make(r)
            yield Case(kind, form, form.format(v=prefix + body), (body,))
    yield from password_cases(r, NAMED + NAMELESS, NAMES, _password)
