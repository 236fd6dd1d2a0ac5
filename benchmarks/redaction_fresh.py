"""A third set of made-up secrets, in yet other forms. The detector has been tuned on all three."""

# ruff: noqa: SIM905

import base64
import string
import uuid
from collections.abc import Iterator
from random import Random

from benchmarks.redaction_cases import ALNUM, HEX, URLSAFE, Case
from benchmarks.redaction_wider import LOWER, UPPER, password_cases

B64 = ALNUM + "+/"

# A public prefix, and the length and alphabet of the secret rest.
TOKENS = {
    "square": ("sq0csp-", 43, URLSAFE),
    "pulumi": ("pul-", 40, HEX),
    "rubygems": ("rubygems_", 48, HEX),
    "sentry": ("sntryu_", 64, HEX),
    "supabase": ("sbp_", 40, HEX),
    "planetscale": ("pscale_tkn_", 43, URLSAFE),
    "tailscale": ("tskey-auth-", 45, ALNUM),
    "fireworks": ("fw_", 24, ALNUM),
    "jina": ("jina_", 60, URLSAFE),
    "voyage": ("pa-", 43, URLSAFE),
    "runpod": ("rpa_", 40, UPPER),
    "elevenlabs": ("sk_", 48, HEX),
    "resend": ("re_", 33, ALNUM),
    "figma": ("figd_", 40, URLSAFE),
    "atlassian": ("ATATT3", 150, URLSAFE),
    "dingtalk": ("SEC", 64, HEX),
    "siliconflow": ("sk-", 48, string.ascii_lowercase),
    "coze": ("pat_", 64, ALNUM),
    "dify": ("app-", 24, ALNUM),
    "huawei": ("", 20, UPPER),
    "qiniu": ("", 40, URLSAFE),
    "roboflow": ("", 20, ALNUM),
    "influx": ("", 86, B64),
    "datadog": ("", 40, HEX),
}
UNNAMED = [
    'hub.load("resnet", "{v}")',
    'ACCOUNTS = ["{v}", backup]',
    'def pick():\n    return "{v}"',
    "# 备用：{v}",
    "KeyError: '{v}'",
    "401 Unauthorized: {v} has been revoked",
    "python upload.py {v} ./out",
    'env = {{"REMOTE": b"{v}"}}',
]

NAMES = """mysqlPasswd ES_PASSWORD kafka_sasl_pwd rootPw minio_secret WX_APPSECRET corpsecret
    mch_key aistudio_token OCR_API_KEY sessionToken ssh_passphrase vpn_psk wifiKey
    decrypt_key hmacSecret svc_account_pass privateToken JENKINS_APITOKEN x_auth_key
    shared_secret db_credential totp_seed auth_string license_code passwd_plain
    basic_auth_pw mongo_pwd1 userPIN secretPhrase yonghu_mima shujukuMima denglu_kouling
    api_miyao 登录密码 管理员口令 接口密钥 邮箱授权码 用户凭证 访问密码 私钥 验证令牌
    金鑰 認証トークン 접속암호 zugangsschluessel db_kennwort clave_secreta cle_api
    chave_api parola_chiave wachtwoord haslo_admina ключ_api секретный_ключ
    """.split()
NAMED = [
    'class Settings:\n    {n} = "{v}"\n    port = 1',
    'cls._{n} = "{v}"',
    'self.__{n}: bytes = b"{v}"',
    '{n}="{v}";run()',
    '{n} = u"{v}"',
    '{n} = str("{v}").strip()',
    '{n} = cast(str, "{v}")',
    '{n} = kwargs.pop("{n}", "{v}")',
    '{n} = cfg.get("db", {{}}).get("{n}", "{v}")',
    '{n} = given if given is not None else "{v}"',
    '{n} = {{"dev": "{v}", "prod": None}}[stage]',
    '{n} = ["{v}"]',
    '{n} = "{{}}{{}}".format("{a}", "{b}")',
    '{n} = "{a}" \\\n    "{b}"',
    '{n} = f"{a}{{sep}}{b}"',
    '{n} = prefix + "{v}"',
    'parts = ["{a}", "{b}"]\n{n} = "".join(parts)',
    '{n} = base64.b64decode(b"{v}").decode()',
    '{n}: str = field(default="{v}", repr=False)',
    '{n} = tf.constant("{v}")',
    'host, port, {n} = ("db", 3306, "{v}")',
    'if not {n}:\n    {n} = "{v}"',
    'if request.headers.get("{n}") != "{v}":\n    abort(403)',
    'if form["{n}"].strip() == "{v}":\n    pass',
    'while input("{n}: ") != "{v}":\n    pass',
    'self.assertEqual(user.{n}, "{v}")',
    'os.environ.setdefault("{n}", "{v}")',
    'os.putenv("{n}", "{v}")',
    'os.environ.update({{"{n}": "{v}"}})',
    'monkeypatch.setenv("{n}", "{v}")',
    'spark.read.option("{n}", "{v}").load()',
    'flags.DEFINE_string("{n}", "{v}", "For the store.")',
    '@click.option("--{n}", default="{v}", help="For the store.")\ndef main(): pass',
    'builder.user("bob").{n}("{v}").build()',
    'f = functools.partial(connect, {n}="{v}")',
    'f = lambda {n}="{v}": None',
    '@property\ndef {n}(self) -> str:\n    return "{v}"',
    'async def load_{n}(stage):\n    if stage:\n        return "{v}"\n    return None',
    'def default_{n}(): return "{a}" + "{b}"',
    'driver.find_element(By.ID, "{n}").send_keys("{v}")',
    'rows = [("user", "bob"), ("{n}", "{v}")]',
    "cur.execute(\"UPDATE users SET {n} = '{v}' WHERE id = 1\")",
    'url = base + "?user=bob&{n}={v}"',
    "raise ValueError(\"bad {n} '{v}' for bob\")",
    'print("{n}:", "{v}")',
    'def f():\n    """Connect.\n\n    :param {n}: defaults to {v}\n    """',
    "# TODO remove the test {n} ({v}) before release",
    "# old {n} = {v}",
    "# 测试环境的{n}为 {v}",
    "# {n}已改成{v}",
    "【{n}】{v}",
    "{n}：「{v}」",
    "set {n}={v} && run.bat",
    'declare -x {n}="{v}"',
    "./serve --{n} {v} --port 80",
    "java -D{n}={v} -jar app.jar",
    "helm install x --set db.{n}={v},db.port=1",
    "kubectl create secret generic s --from-literal={n}={v}",
    "git config --global hub.{n} {v}",
    'curl -H "{n}: {v}" https://host.test',
    'curl -d \'{{"{n}":"{v}"}}\' https://host.test',
    "Namespace(lr=0.1, {n}='{v}')",
    "OrderedDict([('user', 'bob'), ('{n}', '{v}')])",
    "<Login user=bob {n}={v}>",
    "{{user=bob, {n}={v}, port=1}}",
    "[2026-01-02 10:00:00] [INFO] {n:<24}: {v}",
    "{n} ........ {v}",
    "| {n} | {v} |",
    "{n}\t{v}",
    "Invalid {n} provided: {v}",
    'AuthError: {n} "{v}" was not accepted',
    "spring.datasource.{n}={v}",
    "'{n}' => '{v}',",
    '%4 : str = prim::Constant[value="{v}"]() # {n}',
    "ag__.converted_call(ag__.ld(go), (), dict({n}='{v}'), fscope)",
]
NAMELESS = [
    'ssh.connect("10.0.0.5", 22, "root", "{v}")',
    'imap.login(user, "{v}")',
    'driver = GraphDatabase.driver(uri, auth=("neo4j", "{v}"))',
    'es = Elasticsearch(hosts, http_auth=("elastic", "{v}"))',
    'client = AipOcr("1234567", app, "{v}")',
    'client = Minio("store:9000", "admin", "{v}")',
    'conn = cx_Oracle.connect("scott", "{v}", dsn)',
    'mqtt.username_pw_set("bob", "{v}")',
    'proxies = {{"https": "socks5h://bob:{v}@10.0.0.1:1080"}}',
    'cap = cv2.VideoCapture("rtsp://admin:{v}@192.168.1.64/h264")',
    "pip install -i https://bob:{v}@pkgs.test/simple x",
    "git clone https://oauth2:{v}@git.test/a/b.git",
    "redis-cli -h cache AUTH {v}",
    "zip -P {v} out.zip model.bin",
    "echo root:{v} | chpasswd",
    "htpasswd -b users bob {v}",
    "openssl rsa -in k.pem -passin pass:{v}",
    "sqlcmd -S db -U sa -P {v}",
    "Set-Cookie: JSESSIONID={v}; Path=/",
    "网盘链接见上，提取码: {v}",
    "账号密码分别是 admin 和 {v}",
    "login as admin / {v}",
]


def _password(r: Random) -> str:
    first, second = r.sample(
        "zhangwei Beijing paddle Harbor violet Comet woaini lantern".split(), 2
    )
    return r.choice([
        f"{first}{r.randint(1960, 2030)}",
        f"{first.title()}@{r.randint(100, 99999)}",
        f"{first}_{second}_{r.randint(10, 99)}",
        f"{r.randint(100, 999)}{first}{r.choice('#$%+')}{second}",
        f"{first.title()}{second.title()}{r.randint(1, 9)}",
        "".join(r.choices(LOWER, k=12)),
        str(uuid.UUID(int=r.getrandbits(128), version=4)),
        base64.b64encode(r.randbytes(16)).decode(),
    ])  # fmt: skip


def cases(seed: int) -> Iterator[Case]:
    """Every token in every unnamed form, and ten passwords in each of the other forms."""
    r = Random(seed)
    for kind, (prefix, length, alphabet) in TOKENS.items():
        for form in UNNAMED:
            body = "".join(r.choices(alphabet, k=length))
            yield Case(kind, form, form.format(v=prefix + body), (body,))
    yield from password_cases(r, NAMED + NAMELESS, NAMES, _password)
