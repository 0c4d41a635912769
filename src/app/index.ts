// The application layer: everything that a front end can do with an app, in one cluster or in a fleet.
//
//   resolveApp → connectApp → planApp → applyApp          appStatus, appHistory and renderApp only read
//
// One cluster is a fleet of one, and `AppSpec` holds the differences as data. This layer knows no flag, terminal or
// process: it gets its connections and its signal from an `AppEnv`, and answers with values, events and Problems.

export {};
