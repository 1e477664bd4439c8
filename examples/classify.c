/* Classifies an image, here or together with a server:
 *
 *   classify MODEL IMAGE [http://HOST:PORT [CUT]] */
#include <cleave/edge.h>
#include <stdio.h>

int main(int count, char **arguments) {
    static char image[32 << 20];
    FILE *file = count >= 3 ? fopen(arguments[2], "rb") : nullptr;
    if (!file) {
        fputs("usage: classify MODEL IMAGE [http://HOST:PORT [CUT]]\n", stderr);
        return 2;
    }
    size_t size = fread(image, 1, sizeof image, file);
    fclose(file);

    cleave_error error;
    cleave_model *model = cleave_model_load(arguments[1], nullptr, &error);
    cleave_session *session = model ? cleave_session_create(model, 0, &error) : nullptr;
    cleave_edge_options options = {(const char *[]){count > 4 ? arguments[4] : "auto"}, 1};
    bool ok = session &&
              (count == 3 || cleave_session_connect(session, arguments[3], &options, &error)) &&
              cleave_session_run_image(session, image, size, &error);
    if (ok) {
        cleave_tensor output = cleave_session_output(session, 0);
        const float *scores = output.data;
        size_t best = 0;
        for (size_t i = 1; i < (size_t)output.dims[1]; i++)
            best = scores[i] > scores[best] ? i : best;
        const char *label = cleave_model_label(model, best);
        cleave_report report = cleave_session_report(session);
        printf("class %zu (%s) in %.2f ms, %zu bytes sent\n", best, label ? label : "no label",
               report.latency_ms, report.bytes_up);
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    cleave_session_free(session);
    cleave_model_free(model);
    return ok ? 0 : 1;
}
