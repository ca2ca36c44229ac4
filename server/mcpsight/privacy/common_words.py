"""The words of which software makes its messages. A result may hold one of them by chance, so that proves no echo.

A word that could say something about a person (health, belief, kin, a place, a given name) does not belong here.
English words are in their plain form: `vocabulary` takes the endings off.
"""

_GRAMMAR = """
a about above across after again against ago ahead all almost alone along already also although always am among an and
another any anymore anyone anything anyway anywhere are aren around as at away back be because been before behind
being below beside best better between beyond both but by can cannot could couldn d did didn do does doesn doing don
done down due during e each eg either else elsewhere enough etc even ever every everything except few fewer for from
further g get got had hadn has hasn have haven he her here his how however i ie if in inside instead into is isn it
its itself just last later least less like likely ll m many may maybe me might more most much must my near neither
never next no nobody non none nor not nothing now of off often on once one only onto or other otherwise our out
outside over own per perhaps please quite rather re s same several shall she should shouldn since so some someone
something sometimes somewhere soon sorry still such sure t than that the their them then there therefore these they
this those though three through thus to together too toward twice two under unless until up upon us ve very via vs was
wasn we well were weren what whatever when whenever where whether which while who whole whom whose why will with
within without won would wouldn yes yet you your became began begun bought broke broken brought built came caught
chose chosen drawn found frozen gave given gone gotten held hidden hung kept knew known left lost made meant met
overridden overwritten paid ran said saw seen sent shown sold spent stuck taken thrown told took understood used using
went written wrote children indices
"""

_SOFTWARE = """
able abnormal abort absent absolute abuse accept acceptable access accessible accord account acquire act action
activate active activity actual adapter add addition additional address adjust admin administrator advance affect
agent aggregate algorithm alias align alive allocate allocation allow alphanumeric alter alternative ambiguous amount
analysis analytics analyze anchor annotation anomaly anonymous answer api app appear append applicable application
apply appropriate approval approve arbitrary architecture archive area arg argument array arrive article artifact ask
assert assertion asset assign assignment assistant associate assume async asynchronous attach attachment attempt
attribute audio audit auth authenticate authentication author authorise authorization authorize auto automatic
automatically automation autonomous availability available avoid await backend background backoff backup bad balance
bandwidth bar base basic batch bearer become begin behavior behaviour belong big billing binary bind bit blank blob
block board body book bool boolean boot bot bottom bound boundary box brace bracket branch break bridge browse browser
bucket budget buffer bug build bulk bundle busy button bypass byte cache calculate calculation calendar call callable
callback cancel cancellation candidate canvas cap capability capacity captcha capture card cart case cast catalog
catch category cause cell cert certain certificate chain challenge change channel char character charge chart chat
check checkout checksum child choice choose chunk circuit circular city claim class clause clean cleanup clear cli
click client clipboard clock clone close cloud cluster code codec collect collection collision colon color column
combination combine come comma command comment commit common communicate communication company compare comparison
compatible compilation compile complete completion complex complexity component compress compute concatenate
concurrency concurrent condition config configuration configure confirm confirmation conflict conform connect
connection connectivity connector consecutive consent consider consistent console const constant constraint construct
constructor consume consumer contact contain container content context continue contract control conversation
conversion convert cookie coordinate copy core correct correspond corrupt cost count country cover crash crawl create
creation credential credit criteria critical cross currency current cursor custom customer cycle daemon daily
dashboard data database dataset date datetime day db deactivate dead deadline deadlock debug decimal declaration
declare decline decode decrypt deep default define definition degrade delay delete deletion delimiter deliver delivery
deny depend dependency deploy deployment deprecate depth describe description descriptor deserialize design desire
desktop destination destroy detach detail detect determine dev developer development device diagram dialog dict
dictionary diff differ difference different digit dimension dir direct direction directory dirty disable disallow
discard disconnect discover discovery disk dispatch display dispose distinct divide division doc document
documentation domain dot double download downstream draft drag draw drive driver drop dry dump duplicate duration
dynamic early edge edit editable editor effect elapse element eligible email embed emit empty enable encode encounter
encrypt encryption end endpoint enforce engine ensure enter entire entity entry enum env environment equal err errno
error escape establish estimate eval evaluate evaluation event exact example exceed exception excess excessive
exchange exclude exclusive exec executable execute execution exhaust exist existence exit expand expect experience
experimental expiration expire expiry explain explicit export expose expression extend extension external extra
extract extraction factor fail failure fall fallback false fast fatal fault feature feed fetch field figure file
filename filesystem fill filter final find fine finish finite fire firewall first fit fix flag float flow flush focus
folder follow font forbid forbidden force foreign forget fork form format formula forward fragment frame framework
free frequency frequent fresh front fulfill full func function future gateway general generate generation generator
generic geocode give global go good granted graph great grid group guard guide half halt hand handle handler handshake
hang happen hard hash head header headless health healthy heap heartbeat height help hex hide hierarchy high hint
history hit hold home hook host hostname hour human hyphen icon id identical identifier identify identity idle ignore
illegal image immediate immutable implement implementation implicit import important impossible improper inaccessible
inactive include inclusive incoming incompatible incomplete inconsistent incorrect increase indent index indicate
individual infer infinite infinity info information init initial initialise initialization initialize initiate inject
injection inline inner input insecure insert inspect install installation instance instruction insufficient int
integer integration integrity intend interact interaction interactive intercept interface internal internet interpret
interpreter interrupt interval invalid inventory invocation invoice invoke involve io issue item iterable iterate
iteration job join keep kernel key keyboard keyword kill kind know label lack land language large late latency latest
latitude launch layer layout lead leak learn lease leave legacy length let letter level lib library licence license
lifetime limit limitation line link list listen literal little live load local locale localhost locate location
locator lock log logger logic login logout long longitude look lookup loop lose loss low lowercase machine mail main
maintain maintenance major make malformed manage management manager mandatory manifest manipulate manual map marked
marker market marshal master match matrix max maximum mean measure mechanism media member memory mention menu merge
message meta metadata method metric middleware migrate migration millisecond mime min minimum minor minute mirror
misconfigure mismatch miss mistake mix modal mode model modification modify module moment monitor month mount mouse
move ms msg multi multiple mutation mutual name namespace nan narrow native navigate navigation necessary need nest
net network new newline nil node nonexistent normal normalize note notebook notice notification notify null nullable
num number numeric obj object observe obsolete obtain occupy occur occurrence offline offset ok old omit ongoing
online op open operand operate operation operational operator optimize option optional order org organisation
organization origin original os outage outcome outdated outer outgoing output overall overflow overlap overload
override overwrite owner ownership pack package packet page pagination pair pane panel panic paragraph parallel param
parameter parent parenthesis parse parser part partial particular partition party pass passphrase password past paste
patch path pattern pause pay payload payment peer pend percent percentage perform performance period permanent
permission permit persist persistent phase phone phrase pick pid ping pipe pipeline pixel place placeholder plain plan
platform play plugin point pointer policy poll pool pop populate popup port position possible possibly post potential
precision precondition prefer prefix premature premium prepare presence present presentation preserve press prevent
preview previous price primary principal print prior priority private privilege probable probably probe problem
procedure proceed process produce product production profile program progress prohibit project promise prompt proper
property protect protection proto protocol provide provider provision proxy public publish pull purge purpose push put
qualify quality quantity query question queue quick quit quota quote race radius raise random range rank rate ratio
raw reach reachable read readable readonly ready real reason reauthenticate rebase rebuild receive recent recipient
recognise recognize recommend reconnect record recover recovery recreate recursion recursive redirect reduce ref refer
reference refresh refund refuse regex region register registration registry regular reinstall reject rejection relate
relation relationship relative release relevant reload rely remain remember remote removal remove rename render renew
reopen repair repeat replace replacement replica reply repo report repository represent representation req request
require requirement rerun reserve reset resize resolution resolve resource respond response responsive rest restart
restore restrict restriction result resume retrieval retrieve retry retryable return reuse reverse revert review
revision revoke right robot role roll rollback root rotate round route router routine row rule run runner runtime safe
safety sample sandbox satisfy save say scalar scale scan schedule schema scheme scope score scrape screen screenshot
script scroll search sec second secondary secret section secure security see seed seek seem segment segmentation
select selection selector self semantic send sensitive separate separator sequence serial serializable serialization
serialize series serve server service session set setting settle setup severe severity shape shard share sheet shell
ship short shortly show shut shutdown side sign signal signature silent similar simple simultaneous single site size
skip slash slice slide slot slow small snapshot snippet socket soft software solution solve sort source space span
spawn spec special specific specification specify speed spell split spreadsheet stable stack stage stale stall
standard start startup stat state statement static station statistic status stay stderr stdin stdio stdout step stock
stop storage store str strategy stream strict string strip struct structure style sub subcommand subdirectory subject
submission submit subprocess subquery subscribe subscriptable subscription subsequent subset substring succeed success
successful sufficient suffix suggest suggestion suitable sum summary supply support suppose suspend suspicious switch
symbol symbolic symlink sync synchronous syntax system tab table tag tail take target task team technical tell temp
template temporarily temporary tenant term terminal terminate termination test text theme thing think third thread
threshold throttle throughput throw tick ticker ticket tier time timeout timer timestamp timezone tip title today
token tool top topic total touch trace traceback track traffic trail transaction transcript transfer transform
transient transition translate translation transmit transport travel treat tree trial trigger trim trouble
troubleshoot true truncate trust try tunnel tuple turn type typical typo unable unary unauthenticated unauthorised
unauthorized unavailable uncaught undefined underlying underscore understand undo unexpected unfortunately unhandled
unhashable unicode union unique unit unknown unprocessable unreachable unsupported update upgrade upload upper
uppercase upstream usable usage use user username usual util utility valid validate validation validator value var
variable variant vector vendor verb verbose verification verify version video view viewport violate violation virtual
visibility visible visit void volume wait walk want warehouse warn warning watch way weak weather web webhook webpage
website week weight whitelist allowlist whitespace wide widget width wildcard window winerror word work workbook
worker workflow worksheet workspace wrap wrapper writable write wrong year yield zero zone
"""

_TECHNOLOGY = """
aiohttp ascii aws axios azure base64 bash chrome chromium cors cpu css csv curl devtools dns docker docx dom eof excel
fastmcp firefox ftp gb git github gitlab gpu graphql grpc gzip html http httpx https iam imap ip iso java javascript
jira jpeg jpg js json jsonrpc jwt kb kib kubernetes linux llm macos markdown mb mcp mib mongodb mysql nginx nonetype
npm npx oauth openssl pdf pip playwright png postgres postgresql pptx psycopg psycopg2 puppeteer pydantic python redis
rpc s3 sdk sh slack smtp sql sqlalchemy sqlite sqlite3 sse ssh ssl svg tcp tls toml txt udp ui unix uri url urllib
urllib3 utc utf utf8 uuid websocket xlsx xml xpath yaml yyyy mm dd hh ss zip zod eacces eaddrinuse eagain ebusy
econnaborted econnrefused econnreset eexist ehostunreach einval eio eisdir emfile enetunreach enoent enospc enotdir
enotempty enotfound enxio eperm epipe erofs etimedout getaddrinfo lstat mkdir rmdir scandir unlink sigabrt sigint
sigkill sigsegv sigterm ipv4 ipv6 sha1 sha256 sha512 md5 int32 int64 float32 float64 uint8 utf16 x509 x64 arm64 iso8601
e11000 dial airtable android anthropic atlassian bitbucket blender brave cloudflare confluence datadog discord django
dropbox elasticsearch figma firebase gemini gmail google grafana hubspot kafka microsoft notion obsidian office oracle
outlook prisma prometheus reddit salesforce selenium sentry shopify snowflake spotify stripe supabase telegram terraform
trello twilio twitter vercel wikipedia youtube zendesk publickey kwargs crlf segfault oops enterprise
"""

# German, Spanish, French, Italian, Portuguese and Russian.
_OTHER_LANGUAGES = """
anfrage auf aus bei benutzer bereits berechtigung bitte das datei dem den der des die ein eine erforderlich existiert
fehler fehlgeschlagen fehlt für gefunden ist kann kein keine konnte mit nicht oder und ungültig ungültige ungültiger
verbindung verweigert von vorhanden werden wert wurde zeitüberschreitung zu zugriff acceso al archivo con conexión de
del denegado el en encontrada encontrado encontró es existe falta la las los para permiso por pudo puede que requerido
se servidor solicitud un una usuario valor inválido inválida válido ya accès aucun aucune avec connexion dans déjà du
échec erreur est et fichier introuvable invalide le les manquant ne pas pour refusé requis serveur trouvé une
utilisateur valeur accesso di errore il impossibile negato trovato utente valido acesso ao arquivo com da em erro
falha foi não negado obrigatório possível uma usuário kunde cliente в для доступ запрещен запрещён запрос из или на
найден найдена найдено не неверный недопустимый нет ошибка параметр по пользователь при сервер существует
удалось уже файл
"""

GRAMMAR = frozenset(_GRAMMAR.split())
COMMON_WORDS = frozenset((_GRAMMAR + _SOFTWARE + _TECHNOLOGY + _OTHER_LANGUAGES).split())

# Chinese, Japanese and Korean, in which a word's ends are not marked.
_UNSPACED = """
错误 失败 异常 不存在 未找到 找不到 没有 无法 无效 不能 不可 可用 不支持 不正确 不允许 不合法 不足 余额 已存在
已经 存在 超时 超过 超出 限制 频繁 频率 权限 拒绝 禁止 访问 认证 授权 登录 过期 密钥 令牌 参数 缺少 缺失
必须 必填 需要 为空 格式 类型 范围 请求 响应 返回 连接 网络 服务器 服务 系统 内部 接口 调用 执行 运行
操作 处理 获取 查询 搜索 读取 写入 创建 删除 更新 修改 添加 插入 保存 加载 打开 解析 生成 转换 下载 上传
发送 设置 配置 初始化 验证 校验 检查 确认 输入 输出 提供 指定 使用 选择 重试 稍后 文件 目录 路径 文档
数据库 数据 信息 内容 结果 记录 字段 名称 名字 用户 账号 密码 地址 日期 时间 状态 代码 工具 资源 页面
列表 索引 对象 任务 订单 发生 出现 出错 未知 当前 相关 对应 匹配 正确 有效 是否 可能 或者 原因 详情 暂时
早于 晚于 大于 小于 找到 请 的 了 錯誤 失敗 異常 無法 無效 沒有 權限 參數 請求 連線 檔案 資料 請 エラー
ファイル ユーザー アクセス サーバー リクエスト タイムアウト パラメータ データ 見つかりません 存在しません
できません ありません しました されました されています してください ください です でした 無効 不正 必要 必須
権限 拒否 接続 取得 認証 発生 指定 処理 入力 오류 에러 실패 찾을 없습니다 없음 있습니다 않습니다 않은
했습니다 되었습니다 합니다 입니다 존재하지 유효하지 잘못된 권한 거부 필요 필수 파일 사용자 요청 서버 연결
시간 초과 접근 인증 발생 데이터
"""
UNSPACED_WORDS = sorted(_UNSPACED.split(), key=len, reverse=True)
