/** module-worker.ts with all that it imports, as one script. scripts/support/bundle-module-worker.js makes it. */
declare module '#module-worker' {
  const code: string;
  export default code;
}
