"""Says whether a text speaks of a secret, and whether it is so plain that it doesn't look like one."""

import re

#: These count anywhere in a name or a text.
_SECRET_STEMS = re.compile(
    r"passw|passphrase|passcode|sshpass|pwd|secret|token(?!s|i[sz])|credential|auth(?!ors?(\b|_))|log_?in|sign_?in"
    r"|connect(?!ed)|bearer|cookie|webhook|dsn|mnemonic|key(?!s|word|board|point|_dim)|mysql|psql|redis|smtp|\bcurl\b",
    re.IGNORECASE,
)
#: These count only as a whole word of a name, as in `DB_PASS` or `adminPin`.
_SECRET_WORDS = frozenset(
    {"pass", "pw", "pin", "otp", "salt", "cred", "creds", "jwt", "pat", "sas", "sig", "ftp", "admin", "username"}
)
_WORD_OF_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
#: Short words in lower case or with one capital, such as `relu`, `conv2d_1`, `data/train.csv` or `Step %d`.
#: Only a short word or one of the trade may have a number, since many passwords are a word and a number.
_PLAIN_WORD = re.compile(
    r"[A-Z]?[a-z]{0,14}|[A-Z]{1,4}|VALID|CONSTANT|REFLECT|SYMMETRIC|NDHWC|NCDHW"
    r"|((?i:[a-z]{0,2}|b?float|u?int|complex|utf|top|conv|pool(ing)?|relu|norm|dense|lstm|gru"
    r"|layer|block|stage|hidden|head|model|\w{1,9}net|vgg|cifar|run|fold|step|epoch|gpu|cpu|mp))\d{1,3}[a-z]?"
)
#: An address, the usual beginnings of tokens, and groups of digits or of four letters as in a licence key.
NEVER_PLAIN = re.compile(
    r"://|\b(sk|pk|hf|gh[opsu]|glpat|xox\w)[-_]|(\d\D?){7}|\b([A-Z]{4}-){2}|^([a-z]{4}[ -]){3}[a-z]{4}$"
)
_BETWEEN_WORDS = re.compile(r"[\s_./,:;()\[\]{}%*=!<>+|'-]+")


def speaks_of_secret(text: str) -> bool:
    return bool(_SECRET_STEMS.search(text)) or any(
        word.lower() in _SECRET_WORDS for word in _WORD_OF_NAME.findall(text)
    )


def is_plain(text: str) -> bool:
    return not NEVER_PLAIN.search(text) and all(map(_PLAIN_WORD.fullmatch, _BETWEEN_WORDS.split(text)))
