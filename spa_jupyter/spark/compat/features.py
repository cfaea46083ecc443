"""What the driver needs from Spark's insides, by feature. A test holds these lists to the code.

`executor/internals.py` explains the notation, and has the workers' lists. In `jvm`, an owner is a
class below `org.apache.spark`. Catalyst's expressions and logical plans need no package.
"""

from dataclasses import dataclass

from spa_jupyter.executor import internals


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    without: str = ""
    """What users meet when it is off, unless it is refused."""
    builds_on: tuple["Feature", ...] = ()
    python: str = ""
    """On either back end."""
    classic: str = ""
    connect: str = ""
    jvm: str = ""


_TREES = """
    sql.execution.QueryExecution: analyzed withCachedData    sql.catalyst.optimizer.InlineCTE: apply
    LogicalPlan: withNewChildren makeCopy expressions sameResult    NamedExpression$: newExprId
    Alias: exprId toAttribute child dataType deterministic canonicalized semanticEquals
    SubqueryExpression: plan withNewPlan    Aggregate: groupingExpressions aggregateExpressions
    Project: projectList    Window: windowExpressions partitionSpec    Join: condition joinType
    Join: left right
    Expand: projections    Filter:  Generate:  Cast:  CreateArray:  If:  Literal:  TryEval:
"""
"""What every rewriting of a plan uses."""

DATASET_NOTES = Feature(
    "noting where datasets are defined",
    "Steps are shown without their lines, and mistakes in caching go unseen.",
    classic="""
    py4j.java_gateway: JavaClass get_method    py4j.java_gateway.JavaMember: _build_args
    py4j.java_gateway.JavaObject: _gateway_client
    RDD: _to_java_object_rdd    rdd.PipelinedRDD: _prev_jrdd
    sql.SparkSession: _create_dataframe _createFromRDD
    sql.classic.dataframe.DataFrame|sql.DataFrame: _jdf    sql.PandasCogroupedOps: _gd1 _gd2
    sql.Catalog: _sparkSession
    """,
)
DEBUGGING = Feature(
    "debugging",
    "Jobs run as plain Spark runs them.",
    python=internals.TASKS
    + """
    cloudpickle.cloudpickle: _should_pickle_by_reference _DYNAMIC_CLASS_TRACKER_BY_ID
        _make_skeleton_class _make_skeleton_enum
    cloudpickle.cloudpickle_fast|cloudpickle.cloudpickle: _class_setstate
    errors.exceptions.captured.CapturedException: _desc|desc _stackTrace|stackTrace _cause|cause
    errors.PySparkException: _message|message
    """,
    classic="""
    py4j.java_gateway: JavaObject    py4j.java_gateway.JavaMember: name container
    py4j.protocol: Py4JError Py4JJavaError    sql.pandas: conversion
    traceback_utils: first_spark_call? CallSite?
    SparkContext: _active_spark_context _jsc _jvm _gateway _encryption_enabled
    sql.SparkSession: _instantiatedSession _jsparkSession    sql.DataFrameWriter: _df
    sql.classic.dataframe.DataFrame|sql.DataFrame: _jdf _sc _to_pandas?
    RDD: _jrdd _jrdd_deserializer    rdd.PipelinedRDD: _jrdd_val _prev_jrdd
    Broadcast: _jbroadcast    broadcast: _from_id local_connect_and_auth
    """,
    connect="""
    sql.connect.client.SparkConnectClient: _execute _execute_and_fetch_as_iterator
        _execute_plan_request_with_metadata
    sql.connect.dataframe.DataFrame: _plan _session _to_table? _show_string _repr_html_
        _explain_string
    sql.connect.readwriter.DataFrameWriter: _df _spark
    sql.connect.plan: DataSource    sql.connect.session.SparkSession: _active_session
    errors.exceptions.connect.SparkConnectGrpcException: _stacktrace?
    """,
    jvm="""
    SparkContext: dagScheduler taskScheduler listenerBus progressBar getLocalProperties
        setLocalProperties
    scheduler.DAGScheduler: numTotalJobs    scheduler.LiveListenerBus: queues
    scheduler.AsyncEventQueue: post doPostEvent    scheduler.LiveListenerBusMetrics:
    scheduler.TaskSchedulerImpl: maxTaskFailures taskIdToTaskSetManager
    scheduler.TaskSetManager: stageId    ui.ConsoleProgressBar: firstDelayMSec?
    api.python.SimplePythonFunction: command broadcastVars    api.python.PythonRDD:
    api.python.PythonBroadcast: setupDecryptionServer    util.Utils: getSparkClassLoader
    rdd.RDD: checkpointData elementClassTag doCheckpointCalled isBarrier    rdd.UnionRDD:
    sql.execution.QueryExecution: commandExecuted analyzed    sql.catalyst.trees.TreeNode: children
    sql.catalyst.plans.QueryPlan: output semanticHash
    PythonUDF: func resultId evalType name references
    api.python.PythonFunction:    ScalaUDF: function
    sql.internal.SessionState: functionRegistry tableFunctionRegistry catalog
    sql.internal.SharedState: globalTempViewManager cacheManager
    sql.catalyst.analysis.SimpleFunctionRegistry: functionBuilders
    sql.catalyst.catalog.SessionCatalog: tempViews
    sql.catalyst.catalog.GlobalTempViewManager: viewDefinitions
    sql.execution.CacheManager: cachedData recacheByPlan
    sql.classic.Dataset$|sql.Dataset$: ofRows
    sql.execution.CachedData: plan cachedRepresentation
    sql.execution.columnar.InMemoryRelation: cacheBuilder
    sql.execution.columnar.CachedRDDBuilder: _cachedColumnBuffers
    sql.classic.SparkSession|sql.SparkSession: sessionState sharedState
    """,
)
RDD_RECORDS = Feature(
    "naming the failing record of some RDD steps",
    "Such a step is guarded as a whole, like mapPartitions.",
    classic=internals.RDD_STEPS,
)
UDF_RECORDS = Feature(
    "guarding UDFs", "They run as plain Spark runs them.", (DEBUGGING,), internals.UDFS
)
STEPPING = Feature(
    "stepping",
    builds_on=(DEBUGGING,),
    python="""
    TaskContext: _taskContext _partitionId _stageId _attemptNumber _taskAttemptId _cpus
        _localProperties _resources    Accumulator: _deserialized
    """,
)
SCANS = Feature(
    "running a failed job again",
    "Find all, Fetch and Locate are refused, and no search follows a failure.",
    (DEBUGGING,),
    jvm="""
    scheduler.TaskSchedulerImpl: mapOutputTracker    scheduler.DAGScheduler: blockManagerMaster
    MapOutputTrackerMaster: shuffleStatuses unregisterMapOutput    ShuffleStatus: mapStatuses
    scheduler.MapStatus: location    storage.BlockManagerMaster: getLocations removeBlock
    sql.execution.columnar.CachedRDDBuilder: isCachedColumnBuffersLoaded clearCache
    LogicalPlan: makeCopy isCanonicalizedPlan    sql.catalyst.FunctionIdentifier: funcName
    sql.internal.SessionState: sqlParser executePlan    sql.execution.CommandExecutionMode: SKIP
    sql.classic.SparkSession|sql.SparkSession: cloneSession    util.SerializableConfiguration:
    rdd.HadoopPartition: inputSplit    rdd.ParallelCollectionRDD: data
    api.python.PythonHadoopUtil: convertRDD    api.python.SerDeUtil: pairRDDToPython
    api.python.WritableToJavaConverter:
    sql.execution.python.UserDefinedPythonFunction: pythonEvalType
    """,
)
IGNORING = Feature(
    "ignoring",
    builds_on=(SCANS, UDF_RECORDS),
    jvm=_TREES
    + """
    sql.internal.SessionState: optimizer    sql.execution.QueryExecution: optimizedPlan
    sql.execution.CacheManager: cacheQuery lookupCachedData
    sql.execution.columnar.CachedRDDBuilder: cachedPlan tableName
    LogicalPlan: producedAttributes collectLeaves treeString transformExpressionsUp
        transformExpressionsDown transformUpWithSubqueries transformAllExpressionsWithSubqueries
    Sort: order    Generate: generatorOutput    CTERelationRef: cteId
    CreateNamedStruct:  GetStructField:  GreaterThanOrEqual:  Inline:
    EventTimeWatermark: eventTime    BaseEvalPython: udfs
    api.python.SimplePythonFunction: accumulator
    sql.execution.datasources.HadoopFsRelation: dataSchema
    sql.internal.SQLConf: ignoreCorruptFiles
    unsafe.types.UTF8String:    sql.catalyst.rules.RuleExecutor: execute
    """,
)
RESUMING = Feature(
    "resuming",
    builds_on=(SCANS,),
    python="""
    cloudpickle.cloudpickle: _DYNAMIC_CLASS_TRACKER_BY_CLASS
    sql.udf.UserDefinedFunction: _returnType
    """,
    classic="rdd: _prepare_for_python_RDD",
    jvm="""
    SparkContext: statusStore    scheduler.DAGScheduler: nextStageId
    status.AppStatusStore: lastStageAttempt    rdd.RDD: partitions_ getPartitions
    rdd.NewHadoopPartition: serializableHadoopSplit    sql.internal.SessionState: newHadoopConf
    sql.execution.CacheManager: recacheByPath    sql.execution.datasources.LogicalRelation: relation
    sql.execution.datasources.HadoopFsRelation: location
    sql.execution.datasources.v2.FileTable: fileIndex
    sql.execution.datasources.FilePartition: files
    sql.execution.datasources.PartitioningAwareFileIndex: allFiles rootPaths refresh hadoopConf
    sql.execution.datasources.CatalogFileIndex: filterPartitions
    sql.execution.datasources.PartitionedFile: toPath fileSize modificationTime
    sql.classic.DataFrameWriter|sql.DataFrameWriter: source extraOptions mode|curmode
    """,
)
KEEPING_STAGES = Feature(
    "keeping a query's finished stages",
    "A DataFrame's resume keeps only its caches.",
    (RESUMING,),
    jvm="""
    sql.execution.QueryExecution: executedPlan shuffleCleanupMode?
    sql.execution.SQLExecution: getQueryExecution    sql.internal.SQLConf: getAllConfs
    sql.execution.adaptive.AdaptiveSparkPlanExec: lock executedPlan
    sql.execution.adaptive.ShuffleQueryStageExec: _canonicalized shuffle
    sql.execution.exchange.ShuffleExchangeExec: inputRDD shuffleDependency outputPartitioning
    ShuffleDependency: _rdd serializer shuffleWriterProcessor
    scheduler.DAGScheduler: shuffleIdToMapStage    MapOutputTrackerMaster: getNumAvailableOutputs
    sql.execution.ShuffledRowRDDPartition: spec    rdd.CoalescedRDDPartition: parentsIndices
    scheduler.ActiveJob:    scheduler.ResultStage:    scheduler.JobWaiter: resultHandler
    sql.execution.RangeExec: range    sql.execution.LocalTableScanExec: rows
    Dependency:  Partition:    Attribute: nullable    sql.execution.metric.SQLMetric: add
    sql.execution.SparkPlan: origin subqueries metrics    sql.execution.LeafExecNode:
    sql.catalyst.plans.physical.SinglePartition:
    sql.execution.ui.SparkListenerSQLAdaptiveExecutionUpdate:
    sql.execution.ui.SparkListenerSQLAdaptiveSQLMetricUpdates:
    """,
)
PLANS = Feature(
    "finding the rows behind an error in the JVM",
    "Such an error is shown with no row, and is not ignored.",
    connect="""
    sql.connect.plan.LogicalPlan: _plan_id _root_plan_id?    sql.connect.expressions: Expression
    """,
    jvm=_TREES
    + """
    sql.catalyst.parser.ParserInterface: parseExpression parsePlan
    sql.catalyst.trees.TreeNode: origin    sql.catalyst.trees.SQLQueryContext: summary
    LogicalPlan: subqueries fastEquals    Expression: prettyName eval
    Attribute: metadata withQualifier
    RuntimeReplaceable: replacement    InheritAnalysisRules: parameters    With?: defs
    SubExprUtils: hasOuterReferences
    sql.catalyst.expressions.aggregate.AggregateExpression: filter    NamedArgumentExpression: key
    InSubquery: values query    OuterReference: e    LateralJoin:  LateralSubquery:
    BinBy?: rangeStart rangeEnd    Literal: default    Lag: frame
    WindowSpecDefinition: frameSpecification    SpecifiedWindowFrame: frameType    Lag: ignoreNulls
    FlatMapGroupsInPandas: functionExpr groupingAttributes    sql.catalyst.plans.JoinType:
    JoinHint: NONE    sql.execution.columnar.CachedRDDBuilder: logicalPlan?
    sql.execution.datasources.HadoopFsRelation: fileFormat partitionSchema sizeInBytes    In:
    And:  Coalesce:  EqualNullSafe:  EqualTo:  Explode:  GreaterThan:  IsNull:  Not:  GlobalLimit:
    LocalLimit:  sql.catalyst.analysis.EliminateSubqueryAliases:
    sql.catalyst.analysis.EliminateView:
    sql.catalyst.optimizer.PushDownPredicates:  sql.catalyst.optimizer.EliminateOuterJoin:
    sql.catalyst.optimizer.InferFiltersFromConstraints:
    sql.catalyst.optimizer.InferFiltersFromGenerate:  KnownNullable:
    sql.catalyst.optimizer.EliminateResolvedHint:  sql.catalyst.optimizer.EliminateSorts:
    sql.catalyst.optimizer.ReorderJoin:  sql.catalyst.optimizer.BooleanSimplification:
    sql.catalyst.optimizer.PushProjectionThroughUnion:  sql.catalyst.plans.Inner:
    sql.catalyst.optimizer.PushExtraPredicateThroughJoin:
    sql.catalyst.optimizer.ReplaceUpdateFieldsExpression:  StructFieldsOperation:
    sql.catalyst.optimizer.SpecialDatetimeValues:  OneRowRelation:  GenericRow: values
    LogicalPlan: maxRows setAnalyzed mapExpressions    Generate: outer generatorOutput
    InheritAnalysisRules: makeSQLString    GetStructField: ordinal    Nondeterministic: initialize
    sql.internal.SQLConf: settings ansiEnabled    Cast: USER_SPECIFIED_CAST
    sql.classic.SparkSession|sql.SparkSession: withActive cloneSession
    sql.execution.python.EvaluatePython: registerPicklers toJava
    sql.catalyst.util.ArrayBasedMapBuilder: build    sql.catalyst.util.ArrayData:
    sql.catalyst.InternalRow: copyValue    sql.catalyst.plans.physical.UnknownPartitioning:
    codegen.CodeGenerator: compile    codegen.CodeAndComment:    codegen.GeneratedClass: generate
    objects.Invoke:  objects.StaticInvoke:  sql.types.ObjectType:  GenericInternalRow: values
    aggregate.ImperativeAggregate: initialize update aggBufferAttributes toAggregateExpression
    aggregate.TrySumExpressionBuilder: build    aggregate.TryAverageExpressionBuilder: build
    aggregate.BitOrAgg:  aggregate.Count:  aggregate.First:  ArrayContains:  BitwiseOr:
    SubqueryExpression: outerAttrs    Generate: generator    Expression: foldable
    LogicalPlan: argString transformAllExpressions    util.CollectionAccumulator: _list
    sql.internal.SQLConf: clone columnNameOfCorruptRecord    sql.internal.SQLConf$: withExistingConf
    BindReferences: bindReference    sql.catalyst.expressions.package$: AttributeSeq
    Add:  Concat:  LessThanOrEqual:  OctetLength:  RaiseError:  ShiftRight:
    Ascending:  NullsFirst:  RowFrame:  UnboundedPreceding:  XxHash64:  Window: orderSpec
    storage.BlockManager: putSingle master    storage.BlockManagerMaster: removeBlock
    sql.catalyst.analysis.DeduplicateRelations:  sql.catalyst.plans.ExistenceJoin:
    sql.catalyst.plans.LeftSemi:  sql.execution.joins.BroadcastHashJoinExec: buildSide
    sql.internal.SQLConf: wholeStageEnabled    SparkContext: isStopped
    BoundReference:  IsNotNull:  PrettyAttribute:  SparkPartitionID:
    """,
)
MENDING = Feature(
    "editing an expression",
    builds_on=(RESUMING, PLANS),
    classic="sql.classic.column.Column|sql.Column: _jc",
    jvm="""
    sql.internal.SessionState: analyzer    sql.catalyst.analysis.Analyzer: execute checkAnalysis
    sql.classic.ColumnNodeToExpressionConverter?: apply    sql.classic.ExpressionUtils?: column
    sql.Column: node|expr cast    LambdaFunction: arguments
   sql.catalyst.plans.Cross:
    LogicalPlan: resolved mapExpressions origin    Expression: transformUp transformDown
    AttributeReference: nullable withNullability withDataType    View: isTempViewStoringAnalyzedPlan
    """,
)
BOUNDARIES = Feature(
    "naming the files or rows that cannot be read, written or converted",
    "Only what Spark's error says is shown.",
    (SCANS,),
    python="""
    sql.types: _infer_type _merge_type _make_type_verifier _parse_datatype_string
    sql.SparkSession: _inferSchemaFromList
    sql.worker.plan_data_source_read?: records_to_arrow_batches
    """,
    connect="""
    sql.pandas.types: _create_converter_from_pandas to_arrow_schema
    sql.connect.session.SparkSession: _data? _cols? _schema?
    """,
    classic="sql.SparkSession: _create_dataframe _createFromLocal",
    jvm="""
    sql.execution.FileSourceScanExec: relation partitionFilters dataFilters requiredSchema
    sql.execution.datasources.FileIndex: listFiles    rdd.PartitionPruningRDD$: create
    sql.execution.datasources.FileScanRDD: readFunction readSchema    sql.execution.LogicalRDD: rdd
    sql.util.CaseInsensitiveStringMap: asCaseSensitiveMap
    sql.execution.datasources.jdbc.JDBCOptions: url tableOrQuery    sql.jdbc.JdbcDialects:
    sql.jdbc.JdbcDialect: getSchemaQuery createConnectionFactory
    sql.catalyst.util.CaseInsensitiveMap: originalMap
    sql.execution.datasources.v2.python.PythonTable?: ds
    sql.execution.datasources.v2.python.UserDefinedPythonDataSource?: dataSourceCls
    """,
)
LINEAGE = Feature(
    "lineage",
    builds_on=(DEBUGGING, PLANS),
    classic="""
    RDD: _is_barrier    Broadcast: _pickle_registry    SparkContext: _pickled_broadcast_vars
    """,
    jvm="""
    InSet:  Or:  sql.execution.LogicalRDD: rdd    LocalLimit: limitExpr    Sort: global
    sql.catalyst.expressions.objects.Invoke:
    RowOrdering: isOrderable    Except: isAll    Deduplicate: keys
    sql.execution.datasources.LogicalRelation: withMetadataColumns
    api.python.SerDeUtil: toJavaArray initialize pythonToJava
    sql.execution.python.EvaluatePython: makeFromJava
    Cast: getTagValue    Cast$: USER_SPECIFIED_CAST    Attribute: withNullability
    ArrayTransform: argument
    LambdaFunction:  SortOrder:  SubqueryExpression:  WindowExpression:  LocalRelation:
    sql.classic.SparkSession|sql.SparkSession: applySchemaToPythonRDD
    sql.execution.SQLExecution$: withSQLConfPropagated    SparkContext: env getLocalProperties
    TaskContext$: setTaskContext unset    memory.TaskMemoryManager: cleanUpAllAllocatedMemory
    TaskContextImpl: partitionId taskMemoryManager localProperties markTaskCompleted
    serializer.JavaSerializer:    serializer.SerializerInstance: serialize deserialize
    memory.MemoryManager:
    """,
)
FLOW = Feature(
    "flow",
    builds_on=(DEBUGGING, PLANS),
    jvm="""
    sql.catalyst.expressions.objects.Invoke:    sql.catalyst.expressions.objects.InitializeJavaBean:
    MonotonicallyIncreasingID:  SparkPartitionID:  AtLeastNNonNulls: n    LessThan:  Or:  Union:
    HintInfo:  BROADCAST$:  Command:  Project$: hiddenOutputTag    Cast$: USER_SPECIFIED_CAST
    GlobalLimit: limitExpr    Deduplicate: keys    Sort: global    AttributeReference: qualifier
    GeneratorOuter:
    LogicalPlan: innerChildren getTagValue transformUp transformUpWithSubqueries
    sql.catalyst.analysis.UnresolvedAttribute:    sql.classic.ExpressionUtils$?: column
    sql.internal.SQLConf: autoBroadcastJoinThreshold    util.AccumulatorV2: value
    """,
)
CHECKS = Feature(
    "checks",
    builds_on=(DEBUGGING, PLANS),
    classic="SparkContext: _javaAccumulator    rdd: _prepare_for_python_RDD",
    jvm="""
    storage.BlockManagerMaster: getStorageStatus    storage.StorageStatus: rddBlocks
    storage.RDDBlockId: rddId    api.python.PythonRDD: asJavaRDD    Sample: seed
    ExpressionWithRandomSeed: seedExpression    WithCTE: cteDefs    Sort: global
    Repartition: shuffle
    LocalRelation: fromExternalRows    sql.catalyst.analysis.UnresolvedAlias:
    sql.catalyst.trees.TreePattern:    LogicalPlan: containsPattern
    """,
)
ROW_COUNTS = Feature(
    "reading Spark's counts of rows",
    "A run does not say how many rows it read, or notice a join that multiplies them.",
    (DEBUGGING,),
    connect="sql.connect.dataframe.DataFrame: _explain_string",
    jvm="""
    sql.execution.QueryExecution: executedPlan    sql.execution.SparkPlan: metrics subqueries
    sql.execution.adaptive.AdaptiveSparkPlanExec: executedPlan context isSubquery
    sql.execution.adaptive.QueryStageExec: plan isMaterialized
    sql.execution.joins.BaseJoinExec: leftKeys rightKeys joinType
    sql.execution.columnar.CachedRDDBuilder: cachedPlan cachedColumnBuffers
        isCachedColumnBuffersLoaded
    sql.execution.aggregate.BaseAggregateExec: groupingExpressions    util.AccumulatorV2: value
    sql.catalyst.catalog.CatalogTable: qualifiedName
    sql.catalyst.catalog.HiveTableRelation: tableMeta
    """,
)
STREAMS = Feature(
    "arming streams",
    "They run as plain Spark runs them.",
    (DEBUGGING,),
    classic="""
    sql.streaming.DataStreamWriter: _jwrite _df    sql.streaming.StreamingQuery: _jsq
    sql.utils: ForeachBatchFunction
    """,
    connect="sql.connect.streaming.readwriter.DataStreamWriter: _write_proto _write_stream",
    jvm="""
    sql.classic.DataStreamWriter|sql.streaming.DataStreamWriter: trigger foreachWriter extraOptions
        sinkName?
    sql.classic.StreamingQueryManager|sql.streaming.StreamingQueryManager: startQuery
    sql.execution.streaming.runtime.StreamingQueryWrapper|sql.execution.streaming.StreamingQueryWrapper:
        streamingQuery
    sql.execution.streaming.runtime.StreamExecution|sql.execution.streaming.StreamExecution:
        lastExecution commitLog committedOffsets availableOffsets resolvedCheckpointRoot sink
        outputMode
    sql.execution.streaming.runtime.IncrementalExecution|sql.execution.streaming.IncrementalExecution:
        currentBatchId sparkPlan
    sql.execution.datasources.v2.MicroBatchScanExec: stream supportsColumnar
    sql.catalyst.util.CaseInsensitiveMap: originalMap    CurrentBatchTimestamp: toLiteral
    LogicalPlan: isStreaming    MakeDecimal:    sql.execution.QueryExecution: toRdd
    sql.classic.Dataset|sql.Dataset: javaToPython selectExpr writeStream
    sql.execution.aggregate.BaseAggregateExec: aggregateAttributes
    sql.execution.streaming.operators.stateful.StateStoreSaveExec|sql.execution.streaming.StateStoreSaveExec:
        keyExpressions getStateInfo eventTimeWatermarkForLateEvents watermarkExpressionForLateEvents
        watermarkExpressionForEviction
    sql.execution.streaming.operators.stateful.StatefulOperatorStateInfo|sql.execution.streaming.StatefulOperatorStateInfo:
        operatorId
    """,
)
SLOW_RUNS = Feature(
    "timing runs",
    "None is explained, or kept in the history.",
    (DEBUGGING,),
    classic="SparkContext: _unbatched_serializer",
    connect="sql.connect.client.SparkConnectClient: _build_metrics",
    jvm="""
    SparkContext: statusStore    status.AppStatusStore: executorList    rdd.RDDOperationScope: name
    rdd.RDD: getCreationSite    MapOutputTrackerMaster: getNumAvailableOutputs
    sql.execution.QueryExecution: executedPlan    sql.execution.ShufflePartitionSpec:
    sql.execution.exchange.ShuffleExchangeExec: outputPartitioning shuffleDependency getShuffleRDD
    sql.classic.SparkSession|sql.SparkSession: internalCreateDataFrame
    sql.execution.SparkPlanInfo: nodeName simpleString
    sql.execution.ui.SparkListenerSQLExecutionStart:
    """,
)

FEATURES = tuple(each for each in list(globals().values()) if isinstance(each, Feature))
