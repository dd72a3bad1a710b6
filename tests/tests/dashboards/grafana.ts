// Grafana's dashboard type, narrowed so that each panel's options are checked for its kind.
import type * as Schema from "@grafana/schema";
import type * as Stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as Timeline from "@grafana/schema/dist/esm/raw/composable/statetimeline/panelcfg/x/StateTimelinePanelCfg_types.gen";
import type * as Table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as Series from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// Grafana fills in the options that a panel leaves out.
type Panel<Kind, Options, Custom> = Omit<Schema.Panel, "type" | "options" | "fieldConfig"> & {
  type: Kind;
  options: Partial<Options>;
  fieldConfig: Omit<Schema.FieldConfigSource, "defaults"> & {
    defaults: Omit<Schema.FieldConfig, "custom"> & { custom?: Partial<Custom> };
  };
};

// The Prometheus data source's own fields, which the schema leaves open.
type Annotation = Schema.AnnotationQuery & {
  expr: string;
  step: string;
  titleFormat: string;
  textFormat: string;
  useValueForTime: boolean;
};

type Dashboard = Omit<Schema.Dashboard, "panels" | "annotations"> & {
  annotations: { list: Annotation[] };
  panels: Array<
    | Panel<"stat", Stat.Options, never>
    | Panel<"state-timeline", Timeline.Options, Timeline.FieldConfig>
    | Panel<"table", Table.Options, Table.FieldConfig>
    | Panel<"timeseries", Series.Options, Series.FieldConfig>
  >;
};
