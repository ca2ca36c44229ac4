"""The words of which software makes its messages. Any other word is stored only on other evidence.

A word that could say something about a person (health, belief, kin, a place, a given name) does not belong here.
English words are in their plain form: `vocabulary` takes prefixes and endings off.
"""

_GRAMMAR = """
a about above across after again against ago ahead all almost alone along already also although always am among an and
another anti any anymore anyone anything anyway anywhere are aren around as at away back backed backing badly be became
because been before began begun behind being below beside best better between beyond both bought broke broken brought
built but by came can cannot caught children chose chosen co could couldn d did didn do does doesn doing don done down
drawn due during e each earlier earliest easier eg either else elsewhere enough etc even ever every everything except
few fewer for found from frozen further g gave get gets getting given goes gone got gotten h had hadn has hasn have
haven he held her here hidden his how however hung i ids ie if in indices inside instead into is isn it its itself just
kept knew known last lasted lasts later least left less like liked likely likes ll longer lost m made many may maybe me
meant met might more most much must my n near nearest neither never next no nobody non none nor not nothing now o of off
often on once one ones only onto or other others otherwise our out outside over overridden overwritten own owned owning
owns paid per perhaps please pre quite ran rather re s said same saw seen sent several shall she should shouldn shown
since so sold some someone something sometimes somewhere soon sorry spent still stuck such sure t taken than that the
their them then there therefore these they this those though three through thrown thus to together told too took toward
tried tries twice two under understood unless until up upon us used using v ve very via vs was wasn we well went were
weren what whatever when whenever where whether which while who whole whom whose why wider will with within without won
would wouldn written wrote x y yes yet you your z
"""

_SOFTWARE = """
abandon abbreviation ability able abnormal abort absent absolute abstract accelerator accept acceptance access
accessible accessor accidental accommodate accompany accomplish accord account accumulate accuracy accurate achieve
acknowledge acknowledgement acquire acquisition act action activate activation active activity actor actual acyclic
adapt adapter adaptor add addition additional addon address adequate adhere adjacent adjust adjustment admin
administrative administrator admission admit adopt advance advertise advice advise advisor advisory affect affinity
agent aggregate aggregation agree agreement aim alert algorithm alias align alignment alive allocate allocation allow
allowance allowlist alpha alphabet alphabetic alphabetical alphanumeric alright alter alternate alternative altogether
ambiguity ambiguous amend amount analyse analysis analytics analyze analyzer ancestor ancestry anchor angle animate
animation annotate annotation announce anomaly anonymous answer anyhow apart api apologies apologize apostrophe app
apparent appear appearance append applicable application apply approach appropriate approval approve approver
approximate arbitrary architecture archive area arg argument arithmetic arity arrange array arrive arrow article
artifact ascend aside ask aspect assemble assembly assert assertion assess asset assign assignee assignment assist
assistance assistant associate association assume assumption asterisk async asynchronous atomic attach attachment
attempt attend attention attribute attribution audio audit auth authenticate authentication authenticator authenticity
author authorisation authorise authoritative authority authorization authorize authorizer auto automatic automation
autonomous auxiliary availability available average avoid await aware axes axis backend backfill background backlog
backoff backpressure backslash backtest backtick backtrace backup backward bad badge balance bandwidth banner bar bare
barrier base baseline basename basic basis batch bearer become beforehand begin behavior behaviour belong benchmark beta
bidirectional big bigger bigint billable billed billing billion binary bind binder bit bitmap bitrate bitwise blacklist
blank blob block blockchain blocker blocklist blog board body bold book bookmark bool boolean boost boot bootstrap
border borrow bot bottleneck bottom bounce bound boundary box brace bracket branch breadcrumb break breaker breakpoint
bridge brief bring broad broadcast broker browse browser bucket budget buffer bug build builder builtin bulk bullet bump
bundle bundler burst bus busy button bypass byte bytearray bytecode cache calculate calculation calendar calibrate
calibration call callable callback caller camel camera cancel cancellation candidate candlestick canonical canvas cap
capability capacity captcha caption capture card cardinality careful caret carriage carry cart cascade case cast cat
catalog catalogue catch categorical category cause caution ceiling cell center central centre cert certain certificate
certification chain challenge change changelog changeset channel char character charge charset chart chat check checkbox
checker checklist checkout checkpoint checksum child choice choose chunk cipher circle circuit circular citation cite
city claim clarification clarify clash class classic classification classifier classify clause clean cleanup clear
cleartext cli click client climb clip clipboard clock clone close closure cloud cluster coalesce code codec codepoint
coefficient coerce coercion coincide collaborator collapse collation collect collection collector collide collision
colon color colour column combination combinator combine combo come comma command commence comment commit committer
common communicate communication compact company comparator compare comparison compatibility compatible compete
compilation compile compiler complain complete completion complex complexity compliance compliant comply component
compose composite composition compound comprehensive compress compression compromise computation compute computer concat
concatenate concatenation concept concern concise conclude concrete concurrency concurrent condition conditional conduct
confidence config configuration configure confine confirm confirmation conflict conform conformance confuse congestion
conjunction connect connection connectivity connector consecutive consensus consent consequence conservative consider
consist consistency consistent console const constant constitute constraint construct construction constructor consult
consume consumer consumption contact contain container content contention context contiguous continuation continue
continuous contract contradict contrast contribute contribution contributor control controller convenience convention
converge convergence conversation conversion convert converter convertible cookie cooldown coordinate coordinator copy
cordon core coroutine correct correction correctness correlate correlation correspond corrupt corruption cost count
counter counterpart country couple course cover coverage crash crawl crawler create creation creator credential credit
criteria criterion critical cron crop cross crypto cryptocurrency cryptographic cryptography cube cumulative curly
currency current cursor curve custom customer customize cut cutoff cycle cyclic daemon daily damage danger dangerous
dangle dash dashboard data database datacenter datagram dataset datasource datastore datatype date datetime day daylight
db deactivate deactivation dead deadletter deadline deadlock deal deallocate dealt debounce debug debugger decide
decimal decision declaration declare decline decode decoder decommission decompile decompress decompression decorate
decorator decrease decrement decrypt decryption dedicate dedupe deduplicate deem deep default defect defer define
definition deflate degrade degree delay delegate delegation delete deletion deliberate delimit delimiter delist deliver
delivery delta demand demo denial denominator denote dense density deny denylist depend dependency dependent deplete
deploy deployment deprecate deprecation depth dequeue dereference deregister derivation derive descend descendant
describe description descriptor deserialization deserialize design designate desire desktop despite destination destroy
destruction destructive destructure detach detail detect detection detector determine deterministic dev develop
developer development deviation device diagnose diagnostic diagonal diagram dialect dialog dict dictionary diff differ
difference different digest digit digital dimension dimensional dir direct direction directive directory dirname dirty
disable disallow disambiguate disappear disassemble discard disconnect discontinue discourage discover discovery
discrepancy discrete discriminate discriminator discussion disk dismiss dispatch dispatcher display disposal dispose
disposition disrupt disruption distance distinct distinguish distribute distribution disturb diverge divergent divide
divider divisible division divisor doc dock docstring doctype document documentation domain dot dotfile double downgrade
download downloader downstream downtime draft drag drain draw drawer drew drift drive driver drop dropdown dry dual dump
dup duplex duplicate durable duration dynamic early easy echo ecosystem edge edit edition editor effect effective
efficient effort egress eight eject elapse element elevate elevation elicitation eligibility eligible eliminate ellipsis
email embed emit emitter emoji empty emulate emulation emulator enable enclose enclosure encode encoder encounter
encourage encrypt encryption end endpoint enforce enforcement engage engine enhance enqueue enrich enroll enrollment
ensure enter entire entitle entitlement entity entropy entry entrypoint enum enumerate enumeration env envelope
environment ephemeral epic epoch equal equality equation equivalent erase err errno erroneous error escalate escape
especially essential establish estimate eval evaluate evaluation event eventual evict evidence exact examine example
exceed exception excerpt excess excessive exchange exclude exclusion exclusive exec executable execute execution
executor exemplar exempt exercise exhaust exhaustion exhaustive exist existence exit expand expansion expect expectation
expensive experience experiment experimental expiration expire expiry explain explanation explicit explore explorer
exponent exponential export exporter expose express expression extend extension extent external extra extract extraction
extractor extraneous extreme face facet facility fact factor factorial factory fail failover failure fair fake fall
fallback false falsy far fashion fast fatal fault faulty favor favorite feasible feature federate federation feed
feedback fell felt fence fetch fetcher fewest fidelity field figure file filename filepath filesystem filetype fill
filter final finalize finalizer find finder fine fingerprint finish finite fire firewall firmware first fit five fix
fixture flag flaky flashcard flat flatten flavor flexible flip float floor flow flush focus fold folder follow font
footer footnote forbade forbid forbidden force forcefully forcibly foreground foreign forever forget forgone forgot
forgotten fork form formal format formatter former formula forth forward four fourth fraction fractional fragment frame
framework free freeze frequency frequent fresh front frontend frontmatter froze fulfill full fulltext fully func
function functional functionality fundamental furthermore future fuzzy gain gap garbage garble gate gateway gather gauge
general generate generation generator generic geocode geocoder geofence geographic geolocation geometry gesture getter
gigabyte gist give glob global glyph go goal good goto govern governance grab graceful grade gradient gradual grammar
granted granular granularity graph graphic graphical grayscale great greedy grew grid group grow growth guarantee guard
guardrail guess guest guidance guide guideline hack half halt hand handle handler handoff handshake handy hang happen
hard hardcode hardware harmful hash hashtag head header headless headline health healthy heap heard heartbeat height
help helper hence hex hexadecimal hide hierarchical hierarchy high highlight him hint histogram historic historical
history hit hold home hook hop horizontal host hostname hot hotkey hour hover hub huge human hundred hunk hybrid hydrate
hydration hyperlink hyphen icon id ideal idempotency idempotent identical identification identifier identify identity
idle iframe ignore illegal illustrate image imbalance immediate immutable impact impersonate impersonation implement
implementation implicit imply import important importer impose impossible imprecise improper improve improvement
inability inaccessible inaccurate inactive inactivity inadequate inapplicable inappropriate inbound inbox incident
include inclusion inclusive incognito incompatibility incompatible incomplete inconclusive inconsistency inconsistent
inconvenience incorporate incorrect increase increment incremental incur indefinite indent indentation independent
indeterminate index indexer indicate indication indicator indirect individual inefficient ineligible inequality
infeasible infer inference infinite infinity inflate inflight influence info inform information informational
infrastructure ingest ingestion ingress inherit inheritance init initial initialise initialization initialize
initializer initiate initiator inject injection inline inner inode input insecure insensitive insert insertion insight
inspect inspection inspector install installation installer instance instant instantiate instantiation instruct
instruction instrument instrumentation insufficient int intact integer integral integrate integration integrity intend
intensive intent intention intentional interact interaction interactive intercept interception interceptor interest
interface interfere interim interleave intermediate intermittent internal international internet interpolate
interpolation interpret interpretation interpreter interrupt interruption intersect intersection interval intervention
intrinsic introduce introspect introspection invalid invalidate invalidation invariant inventory inverse invert
investigate invisible invitation invite invocation invoice invoke involve inward io irrecoverable irregular irrelevant
irreversible isoformat isolate isolation issue issuer italic item iterable iterate iteration iterator jitter job join
journal jump junction justification justify keep keepalive kernel key keyboard keychain keyframe keypair keyring
keyspace keystore keystroke keyword kill kilobyte kind know knowledge label lack lag laid lambda land landscape language
lapse large late latency latest latitude latter launch launcher layer layout lazy lead leader leaf leak leap learn lease
leave led legacy legal legitimate length lengthy lenient let letter level lexer lexical lib library licence license lie
life lifecycle lifespan lifetime lift light lightweight limit limitation limiter line linear link linkage linker lint
linter liquidity list listen listener literal little live liveness load loader local locale localhost localization
localize locate location locator lock lockdown lockfile lockout log logger logic logical login logon logout long
longitude look lookahead lookback lookup loop loopback loose lose lossy lot low lower lowercase luck lying machine macro
magic magnitude mail mailbox main maintain maintainer maintenance major make malformed malfunction malicious manage
management manager mandatory mangle manifest manipulate manipulation manner manual map mapper margin marked marker
market markup marshal mask massive master match matcher material materialize math mathematical matrices matrix matter
max maximize maximum mean meaningful meaningless meantime meanwhile measure measurement mechanism media median medium
meet megabyte member membership memo memory mention menu merely merge mergeability mesh message meta metadata meter
method metric microphone microsecond microservice middle middleware midnight migrate migration milestone million
millisecond mime mimetype min mind mini minimal minimize minimum minor minus minute mirror miss mitigate mix mixture
mobile mock modal mode model moderate moderation modern modification modifier modify modular module modulo modulus
moment momentarily monitor monorepo monotonic month moreover mostly motion mount mouse move movement ms msg multi
multiple multiplication multiplier multiply mustn mutable mutate mutation mute mutex mutual naive name namespace nan
nanosecond narrow native natural nature navigate navigation navigator nearby nearly necessary need needn negate negation
neglect negotiate negotiation neighbor nest net network neutral new newline newsletter nightly nil nine node noise
nominal nonce nonetheless nonexistent nonnegative noon noop norm normal normalization normalize notably notation note
notebook noteworthy notice notification notifier notify nowhere null num number numeral numerator numeric numerical
numerous obey obj object objective obscure observability observation observe observer obsolete obstruct obtain obvious
occasional occupy occur occurrence octal octet odd offend offer official offline offload offset ok okay old omission
omit onboard oneself ongoing online op opacity opaque open opener operand operate operation operational operator opt
optimal optimistic optimization optimize optimizer option optional orchestration orchestrator order ordinal ordinary org
organisation organization organize orient orientation origin original originate orphan os ourselves outage outbound
outbox outcome outdated outer outgoing outgrow outlier outline output outstanding outward overall overdue overflow
overhead overlap overlay overload overlong overly override overrun oversize overview overwhelm overwrite owner ownership
pace pack package packet pad page paginate pagination paginator pair palette pane panel panicked paper paragraph
parallel param parameter parameterize paren parent parenthesis parity parse parser part partial participant participate
particular partition party pass passive passkey passphrase passthrough password past paste patch path pathname pathspec
pattern pause pay payload payment paywall peak peek peer penalty pend percent percentage perfect perform performance
period periodic permanent permissible permission permissive permit persist persistence persistent personal perspective
pertain phase phone phrase physical pick picker pickup picture pid pie piece pin ping pipe pipeline pivot pixel place
placeholder placement plain plaintext plan planner platform play playback playlist plenty plot plug plugin plural plus
pod point pointer policy polite poll polygon polyline polymorphic polynomial pool pop popular populate population popup
port portal portion portrait position positional possess possibility possible possibly post postfix postpone potential
power practical practice pragma precede precedence precise precision predecessor predicate prediction preempt prefab
prefer preference preliminary premature premium preparation prepare prerequisite presence present presentation press
presume pretty prevent prevention previous price primary primitive principal print printer prior prioritize priority
privacy private privilege probability probably probe problem procedure proceed process processor produce producer
product production profile profiler program programmatic progress prohibit project projection promise promote promotion
prompt prop propagate propagation proper property proportion proposal propose proprietary protect protection proto
protocol prototype prove provenance provide provider provision proxy prune pseudo public publication publish publisher
pull punctuation pure purge purpose push put quadratic qualifier qualify quality quantifier quantity quarantine quarter
query question queue quick quiet quit quorum quota quotation quote race radio radius raise random range rank rapid rare
raster rate ratelimit ratio rationale raw reach reachability read readback reader readiness readme readonly ready real
realm realtime reason rebuilt receipt receive receiver recent reception recipe recipient recognise recognition recognize
recommend recommendation reconcile reconciliation record recorder recovery rectangle recur recurrence recursion
recursive redact redo reduce redundant ref refer reference referential referrer refinement reflect reflection refrain
refusal refuse regard regardless regex regexp region regional register registration registry regression regular regulate
reject rejection relate relation relational relationship relative relax relay release relevance relevant reliable rely
remainder remark remediation remedy reminder remote removal render renderer renewal repeat repetition repetitive replica
replicate replication reply repo reporter repository req request requester requestor require requirement reran
reservation resolve respect respective respond responder response responsible responsive rest restriction restrictive
result resume retain retention retire retriable retrieval retrieve retriever reuse reveal reverse revert revise revision
revocation revoke rewritten rewrote rich right rigid risen risk roadmap robot robust role roll rollback rollout rollover
rollup room root rotate rotation rough round roundtrip route router routine row rowid rule run runaway runbook runner
runtime safe safeguard safety sample sandbox sanitize sanitizer sanity sat satisfiable satisfy saturate save savepoint
say scaffold scalar scale scan scanner scarce scatter scenario scene schedule scheduler schema schemata scheme
scientific scope score scrape scraper scratch screen screencast screenshot script scroll scrollbar seal search seat sec
second secondary secret section secure security see seed seek seem segment segmentation select selection selective
selector self semantic semaphore semi semicolon send sender sense sensible sensitive sensor sentence sentiment sentinel
separate separation separator sequence sequential serial serialization serialize serializer series serious serve server
serverless service session set setter settle setup seven severe severity shader shadow shallow shape shard share shebang
sheet shell shift ship short shortcut shorten shorthand show shrink shrunk shuffle shut shutdown sibling side sidebar
sidecar sign signal signature signer significant signin signoff signup silence silent similar similarity simple simplify
simply simulate simulation simulator simultaneous single singleton singular sink site sitemap situation six size skew
skip slash sleep slept slice slide slider slight slippage slot slow slowdown slug small smart smooth snapshot sniff
snippet socket soft software solicit solid solution solve solver somehow somewhat sort sought sound source space spam
span spare sparse spatial spawn speak spec special specific specification specifier specify speed spell spike spin
spinner splice split splitter spoken spool spot spread spreadsheet sprint spurious square squash stability stable stack
stacktrace stage stale stall stamp stand standalone standard standby star start startup stash stat state stateful
stateless statement static station statistic statistical status stay stderr stdin stdio stdout steady steal stem step
stick sticky stock stood stop storage store str strategy stray stream stretch strict stride stringify strip strong
struck struct structural structure stub style stylesheet sub subject submission submit subreddit subscribe subscriber
subscript subscription subsequent substantial substitute substitution subtract subtraction succeed success successful
suffice sufficient suffix suggest suggestion suit suite sum summarize summary super superclass superfluous supersede
superset superuser supervisor supplement supplemental supply support suppose suppress surface surpass surplus surrogate
surround survey survive suspend suspension suspicious sustain swap sweep swimlane swipe switch symbol symbolic symlink
sync synchronization synchronize synchronous synonym syntactic syntax synthesis synthesize synthetic syscall system tab
table tabular tag tail taint take talk tamper tap tar tarball target task team teamspace teardown technical technique
technology telemetry tell temp template temporary ten tenancy tenant tend tensor terabyte term terminal terminate
termination terminator ternary test text textarea textbox textual texture thank theme themselves theory thereby thereof
thin thing think third thorough thousand thread threat threshold threw throttle throttler throughout throughput throw
thumbnail tick ticker ticket tidy tie tier tight tilde tile time timeframe timeline timeout timer timeseries timespan
timestamp timezone tiny tip title today todo toggle token tokenization tokenize tokenizer tolerance tolerate tombstone
tomorrow tool toolbar toolcall toolchain toolkit toolset tooltip top topic topological topology torn total touch trace
traceback tracer track tracker traffic trail trailer train trait transaction transactional transcode transcribe
transcript transcription transfer transform transformation transformer transient transition transitive translate
translation translator transmission transmit transparency transparent transpile transport transpose trap trash travel
traversal traverse treat tree triage trial triangle trick trigger trim triple trivial trouble troubleshoot true truly
truncate truncation trunk trust truth truthy try tune tunnel tuple turn turnaround tutorial tweak type typecheck
typeversion typical typo ultimate unary uncaught underflow undergo underline underlying underneath underscore understand
underway undo undone unexpected unfortunately unicode uniform unify union unique uniqueness unit universal unknown
unlike unmet unto unzip upcoming update upgrade upload uploader upper uppercase upsert upstream uptime upward urgent
usability usable usage use useful useless user useragent username usual util utility utilization utilize vacuum vague
valid validate validation validator validity value var variable variadic variance variant variation variety various vary
vault vector vendor verb verbatim verbose verbosity verifiable verification verifier verify versa version versus vertex
vertical vertices viable video view viewer viewport violate violation virtual visibility visible visit visual
visualization visualize vocabulary voice void volatile volume vote vulnerability vulnerable wait waiter wake walk
walkthrough want warehouse warm warn waste watch watchdog watcher watermark way waypoint weak weather web webhook
webpage website week weekday weekend weight welcome wheel whereas whichever whilst whiteboard whitelist whitespace wide
widget width wiki wildcard window winerror wipe wire wireless wish withdraw withdrawn withheld withhold word work
workaround workbook workday worker workflow workload worklog worksheet workspace worktree world worn worse worst worth
wrap wrapper write writeback writer wrong year yesterday yield yourself zero zone zoom
"""

# What applications keep records of.
_SUBJECTS = """
academic accountant actuator advertisement age agency agenda aircraft airline airport album altitude annual apartment
appointment arrival artist artwork assessment attendee auction bank barcode basket battery benefit bid bin birth
birthdate birthday bonus born brand brightness business buy buyer cabin campaign campus capital car cargo carrier
cashier chapter chargeback checkin cinema claimant classroom climate clinic coin colleague commerce commercial
commission commodity community competition competitor conference consignment contractor corporate corporation county
coupon courier crew curriculum dealer debit deck department departure deposit depot discount dispute district dividend
dollar door earn economic economy education employee employer employment energy enquiry episode equipment equity estate
euro exam exhibition expense fare fee film finance financial firstname fiscal fleet flight follower food forecast forum
freight friend fuel fulfil fulfillment fulfilment fullname fund game gender genre gift hotel house household humidity
income industry ingredient inquiry institution insurance interview investment investor itinerary lab laboratory lastname
league lecture ledger lesson loan loyalty luggage magazine manufacturer marketplace meal merchandise merchant money
movie museum music national nickname occupancy office opportunity outlet pallet parcel passenger passport patient payee
payer payout payroll people person photo player podcast portfolio postal postcode precipitation procurement profit
prospect purchase quiz rail rebate redemption referral reimburse reimbursement rent rental restaurant reward ride road
roster sale school season sell seller settlement shelf shipment shop shopper sku social song speaker speech sport staff
stakeholder storefront street student study supplier surcharge surname tariff tax taxonomy teach teacher temperature
tour tournament town trade trader trend trip tweet university vehicle venue visitor voucher wallet warranty water
wholesale wind wishlist withdrawal zipcode
"""

_TECHNOLOGY = """
2fa aac abi acl adb aes ai aiohttp airflow airtable ajv alembic alertmanager alg allof amap amqp android angular ansi
ansible anthropic anyof apache apify apis apk apns applescript apt argocd argv aria arm64 arn arxiv asana asc ascii asgi
ast asyncio asyncpg atlassian avif avro aws axios azure babel baidu base64 bash bbox bcrypt bibtex bigquery bitbucket
bitcoin blender bluetooth bmp bom boto boto3 botocore brave brotli browserbase bson bz2 ca cdn cdp cgi chmod chown
chrome chromium ci cidr circleci classpath clickhouse clickup clinvar cloudflare cloudformation cloudwatch cls cmake cmd
coinbase coingecko cols composio conda conf configmap confluence cors cp cpp cpu cpython cql crashloopbackoff crc crd
crlf crm crossslot crud csp csrf css csv cte ctrl ctx cuda curl cwd cypher daemonset dag databricks dataclass datadog
dataframe dba dbapi dbt dd ddl defi deno desc dest devtools df dhcp dial dicom discord dist div django dll dml dns
docker docx doi dom dotenv dotnet dpi dropbox dsl dsn dst dtd dtype duckdb duckduckgo dynamodb e11000 eacces eaddrinuse
eaddrnotavail eagain eai ebadf ebusy ec2 ecdsa echild econnaborted econnrefused econnreset edquot eexist efbig ehostdown
ehostunreach eintr einval eio eisdir elastic elasticsearch elem eloop emfile ename enametoolong enetdown enetunreach
enodata enodev enoent enomem enospc enosys enotconn enotdir enotempty enotfound enotsup enterprise enxio eof eol eperm
epipe eproto epsg epub eq erange erc20 erofs erp eslint esm esockettimedout esrch etag etcd ethereum etimedout etxtbsy
eur evm excel exdev exe execabort exif expr faq fasta fastapi fastmcp favicon fd fds ffmpeg fifo figma firebase
firecrawl firefox firestore fk fkey flac flask float32 float64 fmt fn forex fps fqdn fs fsync ftp gameobject gb gbp gcc
gcp gcs geo geojson geotiff getaddrinfo getattr ghidra gif git github gitlab gltf gmail gmt godot golang google gpg gps
gpt gpu gql gradle grafana grant_type graphql graphviz grep grpc gt gte gui guid gzip hackernews hcl hdf5 hdri heic helm
hh hmac homebrew hostkey href hsts html http https httpx hubspot huggingface iam iana ical icmp ico ics ide idx imap img
impl inf influxdb ini instanceof int32 int64 invalid_grant ios iot ip ipc ipv4 ipv6 ipynb isbn iso iso8601 issn istio
java javascript jdbc jdk jinja jinja2 jira jpeg jpg jq jql jre js json jsonb jsonl jsonpath jsonrpc jsonschema jsx
jupyter jvm jwk jwks jwt k8s kafka kanban kb kerberos kib kibana kms kotlin kube kubectl kubelet kubernetes kv kwargs
lang laravel lat latex ldap len lf lfs li libc lineno linkedin linux llm lng loc logql loki lon ls lsp lstat lt lte lxml
macos malloc mapbox mariadb markdown matplotlib maven maxmemory mb mbps mcp md5 mem memcached mermaid mfa mib microsoft
midi misconf mkdir mm modelcontextprotocol mongo mongodb mongoose mov mp3 mp4 mqtt msgpack mssql mtime mtls mv mvn mysql
n8n nat ncbi ndarray ndjson ne neo4j netcdf netlify nextjs nfs nft nginx noauth nodejs nominatim nonetype nosql notion
npm npx npy ns nslookup nth ntp nuget nul numpy nvm oauth oauth2 objectid obsidian ocr octokit odata odbc ogg ohlcv oid
oidc okta ollama onedrive oneof oom oomkilled oops opcode openai openapi openid openpyxl opensearch openssl
openstreetmap opentelemetry oracle orm osascript otp outlook overpass pagerduty pandas pandoc params parquet paypal pdb
pdf pem perf perl pg pgp php pickle pinecone pip pk pkce pkey pkg plantuml playwright pmid png pnpm pong pos posix
postgres postgresql powerpoint powershell ppt pptx pr prd prisma proc prod prometheus promql protobuf psql psycopg
psycopg2 pty publickey pubmed pubsub puppeteer pwd pwsh px py pydantic pymongo pymysql pypi pytest python pytorch qdrant
qr quic quickbooks rabbitmq rbac rdp rds readdir realpath recaptcha recv reddit redis redshift refspec repl replicaset
repr res resp rfc rfc3339 rgb rgba ripgrep rls rm rmdir rowcount rpc rpm rsa rss rsync rtf rtsp s3 saas salesforce saml
sasl scandir scim scipy scp sdk sdp searxng sed segfault selenium semver sendgrid sentry sep seq sequelize serde serpapi
serper servicenow sftp sh sha sha1 sha256 sha512 shapefile sharding sharepoint shopify sid sigabrt sigbus sighup sigint
sigkill sigpipe sigsegv sigterm sklearn sla slack smallint smb smithery sms smtp snmp snowflake sns soap sock socks
solana soql sparql splunk spotify sql sqlalchemy sqlite sqlite3 sqlstate sqrt sqs src srt srv ss sse ssh ssl sso ssrf
stac statefulset stmt strftime stripe strptime sts sudo supabase svc svg swagger sympy sys systemd tailwind tavily tcp
td telegram tensorflow terraform th tiff timedelta timestamptz tinyint tld tls tmp todoist toml totp tpm tps tr trello
trino ts tsv tsx ttl tts tty twilio twitter tx txn txt typescript tz tzinfo udp ui uid uint uint8 ul ulimit undici
uniprot unix unlink unpickle uri url urllib urllib3 urlopen urn usb usd utc utf utf16 utf8 utils uuid uv uvicorn uvx val
varchar venv vercel vite vitest vm vpc vpn vscode vtt vue waf wal wasm wav weaviate webdriver webgl webkit webm webp
webpack webrtc websocket wget wgs84 whatsapp wifi wikipedia wkt woocommerce wordpress wrongpass wrongtype ws wsdl wsgi
wsl wss www x509 x64 xcode xhr xls xlsm xlsx xml xpath xsd xslt xss yahoo yaml yarn yfinance yml youtube yyyy zapier
zendesk zip zlib zod zotero zsh zstd
"""

# German, Spanish, French, Italian, Portuguese and Russian.
_OTHER_LANGUAGES = """
abgelaufen acceso accesso accès acesso agotado anfrage angegeben anmeldung antwort ao archivo arquivo aucun aucune auf
aus avec bei benutzer berechtigung bereits bitte campo cliente com con conexión conexão connessione connexion da dados
dans das datei daten dati datos de debe del dem den denegado der des deve di die disponible doit données du déjà délai
dépassé ein eine eingabe el em en encontrada encontrado encontró erforderlich erlaubt erneut erreur erro errore es
esgotado espera essere est et existe existiert falha fallo falló falta fehler fehlgeschlagen fehlt feld fichier foi
formato für gefunden hier il impossibile intente introuvable invalide inválida inválido ist kann kein keine konnte kunde
la las le leer les los manquant mit muss möglich negado negato nicht nuevo não obbligatorio obligatoire obligatorio
obrigatório oder para paramètre parámetro pas permiso peut pode por possível pour pudo puede que refusé requerido requis
requisição requête resposta respuesta richiesta réponse se sein ser serveur servidor solicitud tempo tiempo trouvé
trovato uma un una und une ungültig ungültige ungültiger usuario usuário utente utilisateur vacío valeur valido valor
vazio verbindung verfügbar versuchen verweigert von vorhanden válido werden wert wurde ya zahl zeitüberschreitung zu
zugang zugriff échec être в время данные для должен доступ доступа запрещен запрещён запрос запроса значение из или
истекло на найден найдена найдено не неверный недопустимый недоступен нет обязательный ожидания ответ ошибка параметр по
поле пользователь при сервер соединение существует удалось уже файл формат
"""

# Chinese, Japanese and Korean, in which a word's ends are not marked.
_UNSPACED = """
ありません が ください されています されました さん してください しました できません でした です に の は を アクセス
エラー サーバー タイムアウト データ パラメータ ファイル ユーザー リクエスト 上传 上限 下载 不 不允许 不到 不匹配 不可
不可用 不合法 不在 不存在 不得 不支持 不是 不正 不正确 不符合 不能 不能为空 不足 与 个 中断 为 为空 主机 主题 之一
之间 了 仓库 代理 代码 令牌 以下 以及 价格 任务 会话 但是 位置 余额 使用 保存 信息 修改 停止 允许 元素 入力 关键词
关闭 其中 内容 内部 再试 写入 冲突 処理 出现 出错 函数 分支 分析 列表 创建 初始化 删除 加载 包含 匹配 单元格 原因
参数 參數 发生 发送 取得 取消 变量 只能 可以 可用 可能 名字 名称 后 启动 命令 响应 商品 因为 图像 图片 图表 在
地址 坐标 城市 处理 大于 大小 天气 失敗 失败 如下 如果 字段 字符 字符串 存在 存在しません 安装 完成 客户 客户端 密码
密钥 对应 对象 导入 导出 小于 尚未 属于 属性 工作表 工具 已 已存在 已经 已被 已过期 布尔 并且 库存 应为 应该 异常
当前 必填 必要 必須 必须 成功 或 或者 打开 执行 找不到 找到 拒否 拒绝 指定 授权 接口 接続 提交 提供 插入 搜索 操作
支付 支持 数字 数据 数据库 数组 数量 整数 文件 文本 文档 断开 新闻 方法 无 无效 无法 日期 早于 时 时间 是 是否
晚于 暂时 更新 最多 最大 最小 有 有效 服务 服务器 未 未找到 未授权 未提供 未登录 未知 未能 未设置 未配置 权限 条件
查询 标识 标题 校验 格式 检查 模块 模型 模板 権限 檔案 權限 次数 正确 此 沒有 没有 浏览器 消息 添加 渲染 满足 無効
無效 無法 然后 版本 状态 环境 生成 用户 由于 異常 発生 登录 的 目录 相关 确保 确认 禁止 稍后 端口 符合 签名 管理员
类型 系统 索引 结果 编号 编码 缺失 缺少 网址 网络 网页 翻译 联系 股票 脚本 至少 节点 范围 获取 表格 被
見つかりません 规则 视频 解析 認証 請 請求 计算 订单 认证 记录 设置 访问 证书 识别 该 详情 语句 语法 请 请检查 请求
请稍后 请输入 读取 调用 資料 账号 账户 资源 超出 超时 超过 路径 车次 车站 转换 输入 输出 过于 过多 过大 过期 过长
运行 返回 进程 连接 选择 选项 連線 邮件 配置 配额 重复 重新 重试 金额 錯誤 链接 锁定 错误 长度 限制 需 需要 音频
页面 项目 频率 频繁 额度 验证 거부 권한 님을 데이터 되었습니다 를 발생 사용자 서버 시간 실패 않습니다 않은 없습니다
없음 에러 연결 오류 요청 유효하지 을 인증 입니다 있습니다 잘못된 접근 존재하지 찾을 초과 파일 필수 필요 합니다
했습니다
"""

# Words that are also names of people or companies, or illnesses. With a capital, each needs more evidence.
_GIVEN_NAMES = """
alpha amber angel april aria art august autumn bill buck candy carol carry chance chase chip cliff colon con crystal
daisy dawn dean del delta dev dom don dot drake drew earl echo faith frank gene geo ginger grace grant guy harry haven
hazel heather holly hope hunter iris ivy jack jade joy june lance lane le len les lily lon mark marshal mason max may
miles nan nat nick nils olive pat pearl penny perl ray reed rich rob robin rose ruby sandy scout sid skip sky star sue
summer sunny tilde tiny uma una val victor violet von wade warren will
"""
_OTHER_NAMES = """
add advance airtable an anthropic asana atlassian bank bare best binder block board book box branch brand brave bridge
buffer can carrier case central cloudflare coinbase constant cross da das dash datadog day de deep di digital discord do
dock down dropbox du dynamic early el elastic else even express fair fall fee field figma fleet free fresh friend gap
gate general global good google guard guest hand handy he head helm hook house hubspot hung international job key la
land lang le li lie linear link linkedin little long low major marker master merchant meta microsoft minor modern money
more ms my national notion odd okta openai oracle pace page parent paypal peer per post power precision premium press
price public read reader reading reddit room said sale salesforce segment seller sentry sha shell shopify short
singleton slack small smart snowflake so song soon spotify sprint square stack standard std street stripe strong target
tb twilio twitter united universal vercel wall water way week well won worth yahoo zendesk zoom
"""
# Names and private matters that would pass for a listed word with a prefix or an ending.
_NEVER_LISTED = """
arens charly cronly denys devally evers fielding gately harding miscarried miscarries miscarry miscell misconduct mistie
mistreat mistreated mistry nonbinary pickering predrag relapse relapsed relapses renan resigned seally transitioning
unborn
"""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


GRAMMAR = word_set(_GRAMMAR)
INFLECTED = word_set(_SOFTWARE + _SUBJECTS)
"""The words that take prefixes and endings."""
UNINFLECTED = word_set(_GRAMMAR + _TECHNOLOGY + _OTHER_LANGUAGES)
NEVER_LISTED = word_set(_NEVER_LISTED)
UNSPACED_WORDS = word_set(_UNSPACED)
GIVEN_NAMES = word_set(_GIVEN_NAMES)
ALSO_NAMES = word_set(_GIVEN_NAMES + _OTHER_NAMES)
