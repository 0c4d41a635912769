// What a program calls: thin callers of app/, sync/ and state/, as the commands are. See docs/reference/library.md.
//
//   cluster.ts    an app in one cluster, with its objects in memory      ┐
//   open-app.ts   an app with a source: a project, paths or a repository ┴→ a plan → apply, formatPlan, savePlan
//   state.ts      save, restore and move
//
// Nothing here prints, asks or exits. Its types are public, so it names the files of other folders and not their indexes.

export {};
