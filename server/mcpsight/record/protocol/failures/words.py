"""The words by which an answer is judged, as data: English first, then other languages.

Each entry is a regular expression, matched in lower case. The text is a stranger's, so repeats are bounded.
"""

import re
from functools import cache
from typing import Literal

Meaning = Literal[
    "rate_limited", "credentials", "bug", "timeout", "upstream", "denied", "conflict", "malformed", "not_found",
    "bad_request", "error", "could_not", "nothing", "pending",
]  # fmt: skip

WORDS: dict[Meaning, tuple[str, ...]] = {
    "rate_limited": (
        r"rate.?limit|too many (requests|calls|attempts)|throttl|\bquota|resource.?exhausted|slow down|too quickly",
        r"rate exceeded|credit balance|limit (reached|exceeded)\W+(try|retry|please)",
        r"(usage|request|daily|monthly|api|plan|call) limit|(insufficient|not enough) credits|run out of",
        r"频繁|频率|限流|配额|レート制限|요청이 너무|demasiadas (solicitudes|peticiones)|muitas (requisi|solicita)",
        r"trop de requêtes|zu viele anfragen|слишком много запросов",
    ),
    "credentials": (
        r"unauthori[sz]ed|unauthenticated|authenticat|not (logged|signed) in|(log|sign).?in (is )?(required|failed)",
        r"credentials|api.?key|(access|auth|bearer|refresh|bot).token|invalid.(auth|grant|token\b|user.key)|not_authed",
        r"(token|key|subscription|licen[sc]e).(has |is |was )?(expired|revoked)|expired.?token|missing.scope",
        r"client.secret|secret.?key|invalid_client|(security|session) token|^token (is )?invalid|request signature",
        r"account.inactive|\brole +does not exist",
        r"session (has |is )?expired|(log|sign).?in (again|first)|please (log|sign).?in",
        r"payment required|access denied for user|not accessible by|密钥|认证|鉴权|未登录|未授权|認証|인증",
        r"no autorizado|não autorizado|non autorisé|nicht autorisiert|авториз",
    ),
    "bug": (
        r"cannot (read|set|destructure) propert|is not (a function|a constructor|iterable)|has no attribute|nonetype",
        r"is not (subscriptable|callable|json serializable)|unsupported operand|unhashable|division by zero|\bpanic",
        r"(list|tuple|string) (index out of range|indices must)|values to unpack|referenced before|local variable",
        r"nil pointer|null ?(pointer|reference)|object reference not set|maximum (recursion|call stack)|out of memory",
        r"no module named|cannot find module|not installed|executable (doesn't exist|not found)|spawn \S{0,80} ?enoent",
        r"validation errors? for \w+output\b|invalid response (shape|format|structure)",
        r"config\w* (is )?(none|not loaded)|misconfigur",
        r"^(error: )?((invalid|missing|bad|server) config\w*(:|$)|configuration error)",
        r"output validation error|positional arguments? but|not implemented|no space left|environment variable",
        r"\w_\w+ is not set|not configured",
        r"segmentation fault|codec can't|\bname +is not defined|not supported between|concatenate",
        r"nil map|interface conversion|runtime error: (index|slice|integer)|undefined method|on (a )?(null|nil)\b",
        r"called +on an? +value|undefined or null to|assignment to constant|circular structure|serialize a bigint",
        r"before initialization|event loop|used in +expression|created in a thread|closed database|offset-naive",
        r"cannot import name|__init__\(\) (got|missing)|too many open files|disk image is malformed|\boom\b",
        r"is not a database|i/o error|disk (is )?full|unable to open database",
        r"executable file not found|find .{0,30}executable|package is required|not find chrom|missing x server",
        r"\b(fetch|require|window|document|__dirname) is not defined",
        r"(failed|unable) to (launch|initiali[sz]e)|not initiali[sz]ed",
    ),
    "timeout": (
        r"timed.?out|\btime-?out\b(?!.{0,3}(must|should|param|arg|[=:] ?\d))|deadline.?exceeded|took too long",
        r"context cancell?ed|task was cancell?ed|operation was aborted",
        r"超时|逾時|タイムアウト|시간 초과|tiempo de espera|tempo (limite|esgotado)|délai|zeitüberschreitung|тайм-?аут",
    ),
    "upstream": (
        r"connection (was |is )?(refused|reset|closed|aborted|error|failed|lost|issue|terminated|attempts?)|net::err",
        r"(failed to|unable to|could ?n.t|can.?n.t|can't) (connect|reach|establish|resolve host)",
        r"not (connected|established)",
        r"fetch failed|network (error|is)|socket hang up|broken pipe|getaddrinfo|name resolution|service not known",
        r"(service|server|backend|database|temporarily|currently) (is )?(unavailable|down|overloaded)|unreachable",
        r"bad gateway|.internal server error|upstream(?! branch)|\bssl|certificate|disconnected(?! node)|max retries",
        r"database is locked|no route to host|dial tcp|deadlock",
        r"could not serialize|pool (\w+ )?(exhausted|limit|is full)",
        r"(pars|decod|read|unmarshal)(e|ing)? (the )?(\w+ )?response|(malformed|unreadable) (\w+ )?response",
        r"(not|n't) respond|no response|empty response|unexpected (eof|response)",
        r"(?<!video )(?<!item is )(?<!product is )(?<!seat is )(?<!slot is )unavailable",
        r"link failure|pkix|no such host|gone away|error sending request|is (starting up|shutting down)",
        r"(^|: )(?!container|job|process|task|session)(\w+|.{0,40}(server|daemon|service|app)) is not running",
        r"overloaded|(^|: )eof$|connection (is )?already closed|looking for beginning of value|end of json input",
        r"unexpected (http )?status|redis is loading",
        r"redirect|non-json|decode json|marker not found|api error: request failed",
        r"expecting value: line 1 column 1|unexpected token.{0,40}doctype",
        r"unexpected token \W*(is not valid json|in json at position 0)|invalid (json )?response",
        r"has been closed|too many (connections|clients)|连接失败|无法连接|网络|服务不可用|接続|연결",
        r"conexión|conexão|connexion|verbindung|соединени",
    ),
    "denied": (
        r"denied|forbidden|not (allowed|permitted|authori[sz]ed)|disallow|permission|privilege|security violation",
        r"outside (of )?(the )?(allowed|workspace|project|root|sandbox)|read.?only|\bblocked|restricted|no access",
        r"(do|does) ?n.t have access|only .{1,30} (allowed|permitted)|traversal|prohibited|unsafe|captcha",
        r"(not (with)?in|escapes|outside of|beyond) (the |an? |any )?(\w{1,12} )?(workspace|root|sandbox|allow)",
        r"push protection|(is|are) (disabled|excluded)|not enabled",
        r"权限|拒绝|禁止|不允许|権限|拒否|권한|denegado|permiso|negado|permissão|refusé|verweigert|berechtigung|запрещ",
    ),
    "conflict": (
        r"already (exist|in use|taken|been|running|a |open|has|\w+ed\b)|duplicate",
        r"(invalid|wrong|modal|current|this) state|failed.?precondition",
        r"conflict|unique constraint|foreign key|file exists|not empty|(hash|version|sha|etag) mismatch",
        r"is locked|(been|was) modified|not mergeable|fast.forward|out of stock",
        r"insufficient (stock|funds|balance|buying)",
        r"nothing to commit|is archived|(use|call|run) .{0,40}first|已存在|已经存在|冲突|既に|すでに|이미|ya existe",
        r"(container|job|process|task) \S* ?is not running",
        r"depends? on it|still referenced|transaction is aborted|\bno (open|active|current) \w",
        r"já existe|existe déjà|existiert bereits|уже существует",
    ),
    # Sure signs of a bad request, which outrank a "not found" in the same message.
    "malformed": (
        r"validation.?(error|failed)|failed validation|syntax error|invalid.?(param|argument|input|type)",
        r"(missing|unexpected keyword) .{0,12}(argument|param)|required (property|param|field|argument)",
        r"cannot unmarshal|operator does not exist|invalid (time.?zone|date|format|url|value)",
    ),
    "not_found": (
        r"not.?found|(does|do|did) ?n.t exist|no such|non.?existent|(could ?n.t|can.?n.t|can't) (be found|find|locate)",
        r"(unable|failed) to (find|locate)|not resolve to|zero_results|^no \w+ +\w*\d|(?<!name )is not defined",
        r"d(id|oes) not match any|no longer (exists|available)|there (is|are|was) no |(has|have|contains) no data",
        r"\bno (?!value)\w{1,30} (\w{1,30} )?(for|called|titled|by|at|in|has|have)\b|未查询到|查询不到|未能找到",
        r"\bno .{0,60}\b(found|loaded|exists?|available|named|with|match|matches|matching)\b|(has been|was) deleted",
        r"unknown (?!error|exception|option|argument|param|field|action|operation|command)\w|delisted",
        r"不存在|未找到|找不到|没有找到|未检索到|見つかりません|存在しません|찾을 수 없|no (se )?encontr|no existe",
        r"não (foi )?encontrad|não existe|introuvable|n'existe pas|nicht gefunden|existiert nicht|не найден",
        r"non trovat|non esiste|nie znaleziono|nie istnieje|bulunamad|niet gevonden|không tìm thấy|tidak ditemukan",
        r"unavailable",
    ),
    "bad_request": (
        r"invalid|not (a )?valid|required|missing|\bmust|should (be|have|match)|malformed|bad.request",
        r"expected(?! (\w+ )?(error|exception|failure|problem))|element is not (visible|enabled|editable)",
        r"unsupported|not supported|unrecogni[sz]ed|unknown (option|argument|param|field|action|operation|command)",
        r"out of (range|bounds)|too (long|large|short|small|many|big)|exceeds|not exceed",
        r"can.?not be|incorrect|illegal|ambiguous",
        r"(not|n't|failed to|unable to) (parse|convert)|parse error|(is|not) a directory|not a (file|git)|violates",
        r"(provide|specify) |\b(no .{1,30}|not) (provided|specified|given)|is not (of type|one of)|does not match",
        r"constraint failed|strict mode violation|one statement at a time|not an? (\w{1,12} )?(element|<)",
        r"has no column",
        r"\beither |is needed|at (least|most)|serializable|wrong |not accept|only supports?|is empty|not match",
        r"can.?not (change|alter|cast|insert|drop|use|add|delete|modify|update)|more than one|no value for",
        r"not aligned|mismatch|does not (contain|support)|future date|in the (past|future)",
        r"requires |should not|mutually exclusive|is not an? ",
        r"无效|参数|必须|不能为空|格式|不支持|缺少|不合法|不符合|最多|只能|無効|必須|不正|잘못된|필수|inválid|obligatori|obrigatóri",
        r"requis|ungültig|erforderlich|неверн|некорректн|обязател",
    ),
    # `error` and `could_not` are the words with which an error's text begins.
    "error": (
        r"error|exception|fatal|failure|failed",
        r"错误|錯誤|失败|失敗|异常|出错|エラー|오류|실패|erro|erreur|fehler|ошибка|errore|fout|błąd|hata|lỗi",
    ),
    "could_not": (
        r"failed to |unable to |sorry,? (i |we )?(could ?n.t|was unable|an error)|could ?n.t |can.?n.t |can't |无法",
        r"未能|no se (pudo|puede) |não foi possível ",
        r"impossible de |échec d|error al |erro ao |erreur lors |fehler beim |не удалось |ошибка при ",
        r"произошла ошибка|une erreur (s'est produite|est survenue)|(es ist )?ein fehler (ist )?aufgetreten",
        r"(ocurrió|se produjo) un error|ocorreu um erro|エラーが発生|오류가 발생",
    ),
    "nothing": (
        r"\(?(no|0) ([^\s:]{1,30} ){0,4}(found|match(e[sd]|ing)?|results?|returned|available|hits)\b",
        r"\(?(no|0) ([^\s:]{1,30} ){0,4}(rows|records|items)\b",
        r"(your |the )?(search|query) (did not match|(returned|found) (no|0) )|no relevant |zero (results|match)",
        r"(search )?results( for [^\n]{1,200})?:\s*(\[\])?$|empty dataframe\n",
        r"no (data|entries|files|output)\b|nothing (was )?(found|matched)|found (0|no) |(returned|with) (0|no) r",
        r"(could|did) ?n.t (find|match) any|\(?empty( results?| list| directory)?\)?$|there (are|were) no ",
        r"未找到|没有找到|无结果|暂无|.{0,30}見つかりませんでした|(검색 )?결과가 없|no se encontraron|sin resultados",
        r"nenhum resultado|aucun résultat|keine (ergebnisse|treffer)|ничего не найдено",
    ),
    "pending": (
        r"\b(running|pending|queued|waiting|processing|building|deploying|starting|provisioning|converting)\b",
        r"^working\b|containercreating|\b(status|state|phase)\W{1,6}([a-z]{3,}ing|submitted|scheduled|started)\b",
        r"in.progress|not (yet|ready|finished|done|complete)|\bstill\b|no (changes?|new|updates?)\b|unchanged",
        r"^\W*[\d.]+ ?%|\d ?% (done|complete)|progress\W{1,4}\d",
        r"\b(done|ready|finished|complete|completed|changed)\W{1,4}false|进行中|运行中|处理中|等待|排队|実行中|処理中",
        r"진행 중|en curso|pendiente|em andamento|en cours|läuft|выполняется",
    ),
}


def alternatives(meaning: Meaning) -> str:
    return f"(?:{'|'.join(WORDS[meaning])})"


@cache
def words_for(meaning: Meaning) -> re.Pattern[str]:
    """Compiled on first use: most sessions need few of them, and a wrapper should start at once."""
    return re.compile(alternatives(meaning))
