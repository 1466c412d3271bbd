import { writeFileSync } from "node:fs";

import { compose, SUPERGRAPH } from "./compose.ts";

writeFileSync(SUPERGRAPH, compose());
