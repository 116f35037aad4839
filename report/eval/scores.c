#include "report/eval/scores.h"

#include <math.h>

#include "base/statistics.h"

static const char *const METRIC_NAMES[MLPC_METRIC_COUNT] = {"acc", "acc_norm"};
static const double Z_95 = 1.959963984540054;

/* Without the space that joins it to its context. */
static double count_characters(const char *text) {
    size_t count = 0;
    for (text += text[0] == ' '; *text != '\0'; text++) {
        count += ((unsigned char)*text & 0xc0) != 0x80;
    }
    return (double)count;
}

static bool is_right(const mlpc_question *question, const double *likelihoods, mlpc_metric metric) {
    size_t best = 0;
    double highest = -INFINITY;
    for (size_t index = 0; index < question->choice_count; index++) {
        const double score =
            likelihoods[index] /
            (metric == MLPC_ACC_NORM ? count_characters(question->choices[index].continuation) : 1);
        if (score > highest) {
            highest = score;
            best = index;
        }
    }
    return best == question->answer;
}

void mlpc_scores_add(mlpc_scores *scores, const mlpc_question *question, const double *original,
                     const double *cached) {
    for (mlpc_metric metric = 0; metric < MLPC_METRIC_COUNT; metric++) {
        scores->counts[metric][is_right(question, original, metric)]
                      [is_right(question, cached, metric)]++;
    }
}

/* The mean over some tasks, each weighing the same. */
typedef struct summary {
    size_t questions;
    size_t gained;
    size_t lost;
    double original;
    double cached;
    double centre; /* of the interval of their difference */
    double variance;
} summary;

/* Agresti and Min's interval, which adds half a question to each of the four cases so that it is
 * not empty where the models never disagree. */
static summary summarise(const mlpc_scores *tasks, size_t count, mlpc_metric metric) {
    summary result = {0};
    const double weight = 1 / (double)count;
    for (const mlpc_scores *task = tasks; task < tasks + count; task++) {
        const size_t gained = task->counts[metric][0][1];
        const size_t lost = task->counts[metric][1][0];
        const size_t both = task->counts[metric][1][1];
        const size_t questions = task->counts[metric][0][0] + gained + lost + both;
        const double padded = (double)questions + 2;
        const double change = ((double)gained - (double)lost) / padded;
        result.questions += questions;
        result.gained += gained;
        result.lost += lost;
        result.original += weight * (double)(both + lost) / (double)questions;
        result.cached += weight * (double)(both + gained) / (double)questions;
        result.centre += weight * change;
        result.variance +=
            weight * weight * ((double)(gained + lost + 1) / padded - change * change) / padded;
    }
    return result;
}

static void report_metric(summary figures, const char *other, mlpc_report report) {
    mlpc_json_put_number(report.json, "original", figures.original);
    mlpc_buffer_format(report.text, "%7.1f%%", 100 * figures.original);
    if (other == NULL) {
        static const char *const unmeasured[] = {"cached", "difference", "interval",
                                                 "gained", "lost",       "p_value"};
        for (size_t index = 0; index < MLPC_COUNT(unmeasured); index++) {
            mlpc_json_put_string(report.json, unmeasured[index], NULL);
        }
        return;
    }
    const double change = figures.cached - figures.original;
    const double low = fmax(figures.centre - Z_95 * sqrt(figures.variance), -1);
    const double high = fmin(figures.centre + Z_95 * sqrt(figures.variance), 1);
    const double p_value = mlpc_sign_test(figures.gained, figures.lost);
    mlpc_json_put_number(report.json, other, figures.cached);
    mlpc_json_put_number(report.json, "difference", change);
    cJSON *interval = mlpc_json_put_array(report.json, "interval");
    mlpc_json_put_number(interval, NULL, low);
    mlpc_json_put_number(interval, NULL, high);
    mlpc_json_put_size(report.json, "gained", figures.gained);
    mlpc_json_put_size(report.json, "lost", figures.lost);
    mlpc_json_put_number(report.json, "p_value", p_value);
    mlpc_buffer_format(report.text, " %7.1f%% %+7.1f (%+5.1f to %+5.1f) %6.3f",
                       100 * figures.cached, 100 * change, 100 * low, 100 * high, p_value);
}

static void report_row(const char *name, const mlpc_scores *tasks, size_t count, const char *other,
                       mlpc_report report) {
    mlpc_json_put_size(report.json, "questions", summarise(tasks, count, MLPC_ACC).questions);
    for (mlpc_metric metric = 0; metric < MLPC_METRIC_COUNT; metric++) {
        const summary figures = summarise(tasks, count, metric);
        mlpc_buffer_format(report.text, "%9zu  %-8s  ", figures.questions, METRIC_NAMES[metric]);
        report_metric(
            figures, other,
            (mlpc_report){mlpc_json_put_object(report.json, METRIC_NAMES[metric]), report.text});
        mlpc_buffer_format(report.text, "  %s\n", name);
    }
}

void mlpc_scores_report(const mlpc_scores *tasks, size_t count, const char *other,
                        mlpc_report report) {
    mlpc_buffer_format(
        report.text, "questions  metric    original%s  task\n",
        other != NULL ? mlpc_path_format(" %8s  points   (95%% interval)      p", other).text : "");
    cJSON *list = mlpc_json_put_array(report.json, "tasks");
    for (const mlpc_scores *task = tasks; task < tasks + count; task++) {
        cJSON *entry = mlpc_json_put_object(list, NULL);
        mlpc_json_put_string(entry, "task", task->path);
        report_row(mlpc_path_name(task->path).text, task, 1, other,
                   (mlpc_report){entry, report.text});
    }
    /* One task's mean would only repeat it. */
    report_row(
        "(mean)", tasks, count, other,
        (mlpc_report){mlpc_json_put_object(report.json, "mean"), count > 1 ? report.text : NULL});
}
