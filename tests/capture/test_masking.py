"""No secret survives in recorded source, and ordinary model code stays readable."""

import base64
import random
import uuid
import warnings

import pytest

from tfinspect.capture.whole_run.masking import mask_secrets


def masked(source):
    return mask_secrets(source.splitlines(keepends=True))


#: Each has a secret that looks like a plain word or number, so only its surroundings give it away.
BY_SURROUNDINGS = [
    'password = "sesame"',
    'DB_PASS = "sesame"',
    'adminPw = b"sesame"',
    'self.api_key: str = "sesame"',
    'os.environ["HF_TOKEN"] = "sesame"',
    'key = os.getenv("WANDB", "sesame")',
    'config = {\n  "user": "ada",\n  "passphrase":\n    "sesame",\n}',
    'wandb.login("sesame")',
    'requests.get(address, auth=("ada", "sesame"))',
    'headers = {"Authorization": f"Basic {user}:sesame"}',
    'psycopg2.connect("host=db user=ada", "sesame")',
    'os.system("mysql -u root -psesame")',
    'run(["sshpass", "-p", "sesame", "ssh"])',
    'parser.add_argument("--secret", default="sesame")',
    'def fetch(user, password="sesame"):\n  pass',
    'def get_password():\n  return "sesame"',
    'class Credentials:\n  value = "sesame"',
    'word = "sesame"\nlogin(password=word)',
    'self.word = "sesame"\nlogin(f"ada:{self.word}")',
    'token = ("open" # sesame\n  "sesame")',
    'secret = """open\nsesame\n"""; x = 1',
    'if password == "sesame":\n  pass',
    'match token:\n  case "sesame":\n    pass',
    'é = "ünï"; password = "sesame"',
    "x = 1  # the password is sesame",
    'x = "sesame"  # password',
    '# The password:\nx = "sesame"',
    "# To log in:\n#\n#   ada sesame",
    '# def get_password():\n#     return "sesame"',
    '# word = "sesame"\n\nlogin(password=word)',
    'word = "sesame"\n\n# login(password=word)',
    "# sesame\nlogin(password=word)",
    "login(password=word)  # or sesame",
    "# ftp://host/data as ada, sesame",
    "# scp ada:sesame@host",
    '# load("open sesame X9y8Z7")',
    "# pin 4711",
    'host, word = "db", "sesame"\nconnect(host, word)',
    'settings = {"word": "sesame"}\nconnect(**settings)',
    '"""Log in with the password sesame."""',
    'load("ftp://ada:sesame@host/data")',
    'load("ada:sesame@host")',
    'load("/data?code=sesame")',
    "pin = 47114711",
    "key = 0x47114711",
]


@pytest.mark.parametrize("source", BY_SURROUNDINGS)
def test_a_secret_that_only_its_surroundings_give_away_is_hidden(source):
    lines = masked(source)
    assert len(lines) == len(source.splitlines())
    assert "sesame" not in "".join(lines) and "4711" not in "".join(lines)


def test_generated_secrets_are_hidden_under_any_name():
    chance = random.Random(0)
    for _ in range(200):
        noise = chance.randbytes(chance.choice([12, 16, 20, 32]))
        text = base64.urlsafe_b64encode(noise).decode()
        secrets = [noise.hex(), text, base64.b64encode(noise).decode(), base64.b32encode(noise).decode()]
        secrets += [str(uuid.UUID(bytes=chance.randbytes(16))), f"hf_{text}", str(int.from_bytes(noise, "big"))]
        for secret in secrets:
            assert masked(f"x = load('{secret}', 3)") == ['x = load("…", 3)']
            assert masked(f"# x = load('{secret}', 3) or {secret}") in (["# x = … 3) or …"], ["# …"])
        assert masked(f"x = {noise!r}") == masked(f"x = f'{{y}}{text}'") == ['x = "…"']


ORDINARY = """\
model = keras.Sequential([layers.Conv2D(32, 3, padding="same", activation="relu", name="conv2d_1")])
model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
attention = layers.MultiHeadAttention(num_heads=4, key_dim=64, name="attention")
vectorize = layers.TextVectorization(max_tokens=20000, output_mode="int")
hidden = slim.fully_connected(x, 4096, scope="fc6")
keras.mixed_precision.set_global_policy("mixed_float16")
data = tf.data.TFRecordDataset(glob("data/train-*.tfrecord")).shuffle(10_000)
ids = tokenizer(batch["text"], padding="max_length", return_tensors="tf")
def attend(query, key, value):
    return tf.einsum("bqd,bkd->bqk", query, value)
with tf.device("/GPU:0"):
    print(f"Epoch {epochNumber + 1} | loss {float(loss):.4f}\\n", "step %d" % step)
frame = frame[frame["author"] != "n/a"]
# The forward pass, over 60000 images of 28x28. Doesn't TensorFlow need `training=True`?
# @tf.function
# x = layers.Conv2D(8, 3, activation="relu")(x)  # TODO: 0.0001 is too small
x = tf.nn.conv3d(tf.pad(x, edges, "REFLECT"), filters, strides, "VALID", "NDHWC")
loss = tf.reduce_mean(x, name="loss")  # A skip connection.
"""


@pytest.mark.parametrize(
    "secret",
    ["hunter2", "hf_abcdefgh_ijklmnop", "sk-live-abcdef", "QWER-TYUI-OPAS", "abcd efgh ijkl mnop", "555-867-530-9"],
)
def test_what_looks_like_a_password_or_token_goes_even_where_nothing_speaks_of_one(secret):
    assert masked(f'client = Client("{secret}")  # {secret}') == ['client = Client("…")  # …']


def test_ordinary_code_stays_as_it_is():
    assert masked(ORDINARY) == ORDINARY.splitlines()


def test_only_the_secret_goes_and_lines_keep_their_numbers():
    source = 'a = f("""X9y8Z7\nw6V5""", "relu", "Q1w2E3r4")  # note\r\nlogin("ada", 4711, tries=3)\n\x0cb = "é" + c\n'
    lines = [f"{line}\n" for line in source.split("\n")[:-1]]
    assert mask_secrets(lines) == ['a = f("…"', ', "relu", "…")  # note', 'login("…", …, tries=3)', '\x0cb = "…" + c']


@pytest.mark.parametrize("source", ['x = "sesame', "%time x = 1", "x = 1\0", "x = " + "(" * 5000, "x = " + "-" * 99999])
def test_what_cannot_be_parsed_is_not_kept(source):
    assert masked(source) == []


def test_a_bad_escape_is_not_warned_of_a_second_time():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert masked('x = find("\\d", "a\\\\") + \\\n  1') == ['x = find("…", "…") + \\', "  1"]
    assert not caught
