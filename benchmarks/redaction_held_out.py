"""Made-up secrets in forms that the detector was never tuned on. Keep it so: read only the score.

The forms are model-labelled, and lean towards the tools of machine learning.
"""

from collections.abc import Iterator
from random import Random

from benchmarks.redaction_cases import ALNUM, HEX, URLSAFE, Case
from benchmarks.redaction_wider import LOWER

# Each of these holds a password that a person chose, or a generated one.
PASSWORDS = [
    'client = fleet.utils.HDFSClient(home, {{"fs.default.name": fs, "hadoop.job.ugi": "ads,{v}"}})',
    'dataset.set_hdfs_config("afs://store.test:9902", "rank_team,{v}")',
    "hadoop fs -D hadoop.job.ugi=nlp,{v} -ls /corpus",
    "fs_ugi: recsys,{v}",
    'FS_UGI = "search,{v}"',
    'graph = py2neo.Graph(url, auth=("reader", "{v}"))',
    'client = InfluxDBClient("metrics.test", 8086, "writer", "{v}", "runs")',
    'conn = BlitzGateway("lab", "{v}", host="omero.test")',
    'api = SentinelAPI("geo_user", "{v}", endpoint)',
    'gis = GIS("https://portal.test", "analyst", "{v}")',
    'jq.auth("13800001111", "{v}")',
    'rqdatac.init("quant01", "{v}")',
    'server = jenkins.Jenkins(url, "builder", "{v}")',
    'auth = PlainTextAuthProvider("cassandra", "{v}")',
    'session = cvat.make_client(host, credentials=("annotator", "{v}"))',
    'cm.login("mlee", "{v}")',
    'await bot.sign_in("crawler", "{v}")',
    'yag = yagmail.SMTP("alerts", "{v}")',
    'os.environ["MLFLOW_TRACKING_PASSWORD"] = "{v}"',
    'mlflow.set_tracking_uri("https://ci:{v}@mlflow.test")',
    'study = optuna.load_study(storage="mysql+pymysql://tuner:{v}@10.2.0.4/optuna")',
    'ray.init(address="auto", _redis_password="{v}")',
    'demo.launch(share=True, auth=("guest", "{v}"))',
    'demo.queue().launch(auth=[("ann", "{v}")])',
    'connections.connect(uri=uri, token="milvus:{v}")',
    'spark.conf.set("spark.hadoop.fs.s3a.secret.key", "{v}")',
    "spark-submit --conf spark.ssl.keyPassword={v} job.py",
    "python train.py db.user=bob db.password={v} trainer.gpus=2",
    "python train.py +logger.password='{v}'",
    "password: ${{oc.env:REGISTRY_PASSWORD,'{v}'}}",
    "smtp_pass: !secret {v}",
    "  db_password ..................................... {v}",
    "[2026-03-01 09:00:01,114] [    INFO] - oss_secret                    :{v}",
    "│ registry_password │ {v} │",
    "| redis_password      |   {v}   |",
    "ftp_passwd          {v}",
    "('mongo_password', '{v}')",
    "TrainingArguments(\nhub_private_repo=False,\nhub_token={v},\nignore_data_skip=False,\n)",
    "I0301 09:00:01.1 flags.py:9] --proxy_password={v}",
    "wget --user=imagenet --password={v} https://data.test/train.tar",
    "wget --http-user lab --http-password {v} https://data.test/a.zip",
    "lftp -u corpus,{v} ftp.data.test",
    "twine upload -u builder -p {v} dist/*",
    "mc alias set store http://minio.test:9000 trainer {v}",
    "mc config host add lake https://lake.test reader {v}",
    "ossutil config -e oss.test -i writer -k {v}",
    "obsutil config -i=reader -k={v} -e=obs.test",
    "dvc remote modify store password {v}",
    "aws configure set aws_secret_access_key {v}",
    "podman login -u robot -p {v} quay.test",
    "helm registry login reg.test -u ci -p {v}",
    "skopeo copy --src-creds bob:{v} docker://a docker://b",
    "svn co --username bob --password {v} https://svn.test/data",
    "mongodump -h db.test -u backup -p {v}",
    "beeline -u jdbc:hive2://hive.test:10000 -n etl -p {v}",
    "cqlsh db.test -u cassandra -p {v}",
    "mount -t cifs //nas/data /mnt -o user=lab,pass={v}",
    "http -a bob:{v} GET api.test/models",
    "curl -x http://proxy.test:3128 -U corp:{v} https://hub.test",
    "rabbitmqctl add_user celery {v}",
    "gpg --batch --passphrase {v} -d weights.gpg",
    "openssl enc -d -aes-256-cbc -k {v} -in model.enc",
    "export https_proxy=http://staff:{v}@10.0.0.8:8080",
    "!unzip -q -P '{v}' /content/faces.zip",
    "%env KAGGLE_KEY={v}",
    "jupyter lab --ServerApp.password={v} --no-browser",
    'archive.extractall("data", pwd=b"{v}")',
    'archive.setpassword(b"{v}")',
    'reader.decrypt("{v}")',
    'child.expect("Password:")\nchild.sendline("{v}")',
    'basic = base64.b64encode(b"svc:{v}").decode()',
    "db.test:5432:features:reader:{v}",
    'ACCOUNT = {{"user": "bob", "passwd": "{v}"}}',
    'USER, PASSWD = "labeler", "{v}"',
    'credentials = "bob,{v}"',
    "集群账号：paddle，密码：{v}",
]
# Each of these holds a key that a service issued.
KEYS = [
    'wandb.login(key="{v}")',
    'wandb.login("allow", "{v}")',
    'huggingface_hub.login("{v}")',
    'HfFolder.save_token("{v}")',
    'api = HubApi()\napi.login("{v}")',
    'swanlab.login("{v}")',
    'experiment = comet_ml.Experiment("{v}", "vision")',
    'rf = Roboflow("{v}")',
    'co = cohere.Client("{v}")',
    'client = labelbox.Client("{v}")',
    'pro = ts.pro_api("{v}")',
    'ngrok.set_auth_token("{v}")',
    'IBMQ.save_account("{v}")',
    'pinecone.init("{v}", environment="us-west1")',
    'credential = AzureKeyCredential("{v}")',
    'auth = weaviate.AuthApiKey("{v}")',
    'Task.set_credentials(api, web, files, key_id, "{v}")',
    'client = CosConfig(Region=region, SecretId=sid, SecretKey="{v}")',
    'o = ODPS(access_id, "{v}", "project")',
    'translator = deepl.Translator("{v}")',
    'gh = Github("{v}")',
    'hub.login("{v}")',
    'dagshub.auth.add_app_token("{v}")',
    'headers = {{"Cookie": "BDUSS={v}; lang=zh"}}',
    'headers = {{"cookie": "lang=en; _kaggle_sess={v}"}}',
    'requests.get(url, cookies={{"SUB": "{v}"}})',
    'session.cookies.set("remember_me", "{v}")',
    'cookie = "uid=1002; z_c0={v}; tz=8"',
    "curl -b 'oai_sid={v}' https://chat.test",
    'wget --header="Cookie: download_warning=1; NID={v}" https://drive.test/x',
    "Set-Cookie: connect.sid={v}; HttpOnly",
    'requests.post("https://sctapi.ftqq.com/{v}.send", data=body)',
    'requests.get("https://api.day.app/{v}/training done")',
    'url = "https://maker.ifttt.com/trigger/done/with/key/{v}"',
    'w3 = Web3(HTTPProvider("https://mainnet.infura.io/v3/{v}"))',
    "pip install --extra-index-url https://pypi.fury.io/{v}/team/ core",
    "conda install -c https://conda.test/t/{v}/lab cudatools",
    "curl https://hc-ping.com/{v}/start",
    "GET https://api.test/v1/token/{v}/datasets 403",
    'dsn = "https://{v}@o1.ingest.sentry.test/42"',
    "http://127.0.0.1:8888/lab?token={v}",
    "https://oapi.dingtalk.com/robot/send?access_token={v}",
    'curl -L "https://app.roboflow.test/ds/a1?key={v}" > data.zip',
    "  wandb_key ......................... {v}",
    "  hf_token ............ {v}",
    "| comet_api_key | {v} |",
    "neptune_token:        {v}",
    "Namespace(batch=8, openai_key='{v}', seed=1)",
    "wandb login --host https://wb.test {v}",
    "huggingface-cli login --token {v}",
    "modelscope login --token {v}",
    "swanlab login -k {v}",
    "ngrok authtoken {v}",
    "ngrok config add-authtoken {v}",
    "yolo login {v}",
    "vault login {v}",
    "vastai set api-key {v}",
    "az login --service-principal -u app -p {v} --tenant t",
    "anaconda -t {v} upload pkg.tar.bz2",
    "echo {v} > ~/.cache/huggingface/token",
    "echo {v} | gh auth login --with-token",
    "sbatch --export=ALL,WANDB_API_KEY={v} job.sh",
    "machine api.wandb.ai\n  login user\n  password {v}",
    '{{"username":"bob","key":"{v}"}}',
    'metadata = [("authorization", "Key {v}")]',
    'headers = {{"Ocp-Apim-Subscription-Key": "{v}"}}',
    "wandb: ERROR API key {v} is not valid",
    "key: 10442:{v}",
    "api_key: ${{oc.env:OPENAI_API_KEY,{v}}}",
    'os.system("wandb login {v}")',
]


def _password(r: Random) -> str:
    first, second = r.sample(["marble", "Juniper", "falcon", "Tensor", "huang", "Meadow"], 2)
    return r.choice([
        f"{first}{r.randint(100, 99999)}",
        f"{first.title()}{r.choice('@#!_')}{r.randint(1990, 2030)}",
        f"{first}-{second}-{r.randint(10, 99)}",
        "".join(r.choices(LOWER, k=14)),
        "".join(r.choices(ALNUM, k=16)),
    ])  # fmt: skip


def _key(r: Random) -> str:
    alphabet, length = r.choice([(HEX, 32), (HEX, 40), (ALNUM, 20), (ALNUM, 32), (URLSAFE, 43)])
    return r.choice(ALNUM if alphabet != HEX else HEX) + "".join(r.choices(alphabet, k=length - 1))


def cases(seed: int) -> Iterator[Case]:
    """Five secrets in each form."""
    r = Random(seed)
    for kind, forms, make in (("password", PASSWORDS, _password), ("key", KEYS, _key)):
        for form in forms * 5:
            value = make(r)
            yield Case(kind, form, form.format(v=value), (value,))
