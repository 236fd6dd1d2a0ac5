"""Made-up secrets as the tools of machine learning take them. The detector was tuned on these."""

from collections.abc import Iterator
from random import Random

from benchmarks.redaction_cases import ALNUM, HEX, URLSAFE, Case
from benchmarks.redaction_wider import LOWER

PASSWORDS = [
    'conf = {{"hadoop.job.ugi": "trainer,{v}"}}',
    'reader = AfsReader(fs_name, "nlp_group,{v}")',
    "ugi=vision,{v}",
    "--fs_ugi team-a,{v} --epochs 3",
    'account = "li.wei:{v}"',
    'store = FeatureStore("fs.test", 6566, "svc_ml", "{v}")',
    'hub = RegistryClient(url, "deployer", "{v}")',
    'db = Warehouse("dwh.test", user, "{v}")',
    'bs.login("anonymous2", "{v}")',
    'tracker.signin(email, "{v}")',
    'sdk.authorize("acct-7", "{v}")',
    'nexus.configure("uploader", "{v}")',
    'app.run(auth=[("ops", "{v}"), ("qa", other)])',
    'token = "root:{v}"',
    "password: ${{oc.env:DB_PASSWORD,{v}}}",
    'db_pass: ${{oc.env:PASS_A, "{v}"}}',
    "password: !vault {v}",
    "  ssh_password ................. {v}",
    "┃ db_password ┃ {v} ┃",
    "║ smtp_passwd   ║ {v} ║",
    "api_secret ------------ {v}",
    "ftp_pass\t\t{v}",
    "sftpcli -u mover,{v} files.test",
    "ncftpget -u lab -p {v} ftp.test . data.zip",
    "influx -username ops -password {v}",
    "cypher-shell -u neo4j -p {v}",
    "mongorestore --host db.test -u ops -p {v} dump/",
    "clickhouse-client -u default --password {v}",
    "crane auth login reg.test -u bot -p {v}",
    "oras pull -u bot -p {v} reg.test/model:1",
    "coscmd config -a writer -s {v} -b bucket",
    "mc alias set s3 https://s3.test minioadmin {v}",
    "ossutil64 cp a oss://b -i reader -k {v}",
    "buildah pull --creds=bot:{v} reg.test/base",
    "curl --proxy-user corp:{v} https://hub.test",
    "aria2c --http-user=lab --http-passwd={v} https://data.test/a",
    "xh --auth bob:{v} api.test",
    "openssl aes-128-cbc -d -k {v} -in a.enc",
    "rabbitmqctl change_password worker {v}",
    "pg.test:5432:*:etl:{v}",
    'header = b64encode("robot:{v}".encode())',
    'p.expect("assword")\np.sendline("{v}")',
    'book.unlock("{v}")',
    'zf.setpassword("{v}".encode())',
]
KEYS = [
    'login("{v}")',
    'clearml.login("{v}")',
    'aistudio.hub.login("{v}", True)',
    'run = Tracker("{v}", "cifar")',
    'ai = mistral.MistralClient("{v}")',
    'quandl.save_key("{v}")',
    'sdk.set_token("{v}")',
    'agentops.init("{v}")',
    'fred = Fred("{v}")',
    'provider.enable_account("{v}")',
    'creds = StaticCredentialsProvider(key_id, "{v}")',
    'headers = {{"Cookie": "SESSDATA={v}"}}',
    'headers["Cookie"] = "a=1; STOKEN={v}; b=2"',
    'cookies = {{"xq_a": "{v}", "lang": "en"}}',
    'cookies = dict(web_id="{v}")',
    'jar.set_cookie("d_c0", "{v}")',
    "curl --cookie 'u=2; ajs={v}' https://site.test",
    'curl -b "P_INFO={v}" https://site.test',
    "cookie: tz=utc; MUSIC_U={v}",
    "https://api.notify.test/{v}/finished",
    "https://eth.node.test/v2/{v}",
    "https://pkgs.test/{v}/simple/",
    "https://repo.test/t/{v}/channel",
    "https://svc.test/api/apikey/{v}/predict",
    "https://push.test/{v}.send?title=done",
    "https://v6.rates.test/v6/{v}/latest/USD",
    "  wandb_api_key ................. {v}",
    "│ hub_token │ {v} │",
    "tracker login {v}",
    "comet login --api-key {v}",
    "wandb login --relogin --cloud {v}",
    "lamini login -k {v}",
    "cloudflared tunnel run --token {v}",
    "tool config set-token {v}",
    "echo -n {v} > ~/.config/hub/api_token",
    "printf {v} | hub login --with-token",
    "token: ${{oc.env:HUB_TOKEN,{v}}}",
    "key: 881:{v}",
]


def _password(r: Random) -> str:
    first, second = r.sample(["willow", "Copper", "zhao", "Summit", "pixel", "Garnet"], 2)
    return r.choice([
        f"{first}{r.randint(100, 999999)}",
        f"{first.title()}{r.choice('@#!_$')}{r.randint(10, 9999)}",
        f"{first}_{second}{r.randint(10, 99)}",
        f"{first}-{second}-{r.randint(1, 999)}",
        "".join(r.choices(LOWER, k=r.randint(10, 16))),
        "".join(r.choices(ALNUM, k=r.randint(12, 20))),
    ])  # fmt: skip


def _key(r: Random) -> str:
    alphabet, length = r.choice([(HEX, 32), (HEX, 40), (ALNUM, 22), (ALNUM, 36), (URLSAFE, 40)])
    return "".join(r.choices(alphabet, k=length)).strip("-_")


def cases(seed: int) -> Iterator[Case]:
    """Five secrets in each form."""
    r = Random(seed)
    for kind, forms, make in (("password", PASSWORDS, _password), ("key", KEYS, _key)):
        for form in forms * 5:
            value = make(r)
            yield Case(kind, form, form.format(v=value), (value,))
