"""Finding credentials that are passed to a function or a procedure, by the position or the name of the parameter."""

import re
from collections.abc import Iterable, Iterator, Mapping

from adfdocs.read.redaction.arguments import Argument, split_arguments
from adfdocs.read.redaction.spans import Span
from adfdocs.read.redaction.tries import build_trie_pattern

# By the lower-case unqualified name of a callee: the position of each parameter that is a credential.
type Signatures = Mapping[str, Mapping[str, int]]

_CALLEES_BY_POSITION = (
    "encryptbypassphrase decryptbypassphrase fernet azurekeycredential azuresascredential pwdencrypt pwdcompare "
    "setpassword sendgridapiclient hmac.new aes.new secretkeyspec",
    "aes_encrypt aes_decrypt try_aes_decrypt pgp_sym_encrypt pgp_sym_decrypt encrypt decrypt hmac login httpbasicauth "
    "httpdigestauth httpntlmauth basicauth basic_auth usercredential clientcredential networkcredential set_secret "
    "azurenamedkeycredential storagesharedkeycredential basicawscredentials blockblobservice auth_password "
    "oauthhandler jwt.encode jwt.decode cosmosclient "
    "datalakeserviceclient blobserviceclient setsecret passwordauthentication",
    "clientsecretcredential usernamepasswordcredential getconnection pymssql.connect pymysql.connect mysqldb.connect "
    "ftp ftp_tls putsecret",
)
LIBRARY_SIGNATURES: Signatures = frozendict(
    {name: {"key": position} for position, names in enumerate(_CALLEES_BY_POSITION) for name in names.split()}
) | {
    "ssh.connect": {"password": 3},
    "cx_oracle.connect": {"password": 1},
    "acquire_token_by_username_password": {"password": 1},
    "with_aad_application_key_authentication": {"app_key": 2},
    "with_aad_user_password_authentication": {"password": 2},
}
# Calls are matched in the reversed text, where each starts with a literal parenthesis, which is faster to search for.
_REVERSED_LIBRARY_CALL = re.compile(rf"\( ?({build_trie_pattern(name[::-1] for name in LIBRARY_SIGNATURES)}|= ?htua)\b")
_REVERSED_FUNCTION_CALL = re.compile(r"\((\w++)(?!\.| fed)")
_PROCEDURE_CALL = re.compile(r"(?:exec|call)(?:ute)?\s+(?:@\w+\s*=\s*)?([\w.\[\]\"]++)\s*(\()?")
_STATEMENT_END = re.compile(r"'(?:[^']|'')*+'|(;|\b(?i:exec|execute|call)\b|(?<![,\s])\s*\n(?!\s*[,@])|\Z)")


def iter_library_arguments(text: str, lowercase_text: str) -> Iterator[Argument]:
    """Yield each argument in `text` that a well-known function, or an `auth=(…)` tuple, uses as a credential."""
    for match in _REVERSED_LIBRARY_CALL.finditer(lowercase_text[::-1]):
        parameters = LIBRARY_SIGNATURES.get(match[1][::-1]) or LIBRARY_SIGNATURES["httpbasicauth"]
        yield from _select_arguments(split_arguments(text, len(text) - match.start())[0], parameters)


def iter_user_arguments(text: str, lowercase_text: str, signatures: Signatures) -> Iterator[Argument]:
    """Yield each argument in `text` that one of the functions or procedures in `signatures` uses as a credential."""
    for match in _REVERSED_FUNCTION_CALL.finditer(lowercase_text[::-1]):
        if parameters := signatures.get(match[1][::-1]):
            yield from _select_arguments(split_arguments(text, len(text) - match.start())[0], parameters)
    for match in _PROCEDURE_CALL.finditer(lowercase_text):
        if parameters := signatures.get(get_callee_name(match[1])):
            end = None
            if not match[2]:
                end = next(token.start() for token in _STATEMENT_END.finditer(text, match.end()) if token.lastindex)
            yield from _select_arguments(split_arguments(text, match.end(), end)[0], parameters)


def find_literal_spans(arguments: Iterable[Argument]) -> list[Span]:
    return [span for argument in arguments if (span := argument.literal)]


def get_callee_name(qualified_name: str) -> str:
    """Return the lower-case last part of the name of a procedure or the path of a notebook."""
    return re.split(r"[./]", qualified_name.lower().removesuffix(".py"))[-1].strip('[]" ')


def _select_arguments(arguments: list[Argument], parameters: Mapping[str, int]) -> Iterator[Argument]:
    for position, argument in enumerate(arguments):
        if argument.keyword in parameters if argument.keyword else position in parameters.values():
            yield argument
